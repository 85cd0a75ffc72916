package stress

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/worker"
)

const (
	// workerVariable makes the test binary a worker process, with this client id.
	workerVariable = "STRESS_WORKER"

	// bufferVariable saves a system call for each event. A kill then loses events.
	bufferVariable = "STRESS_BUFFER_EVENTS"

	// bulkVariable gives the jobs to a bulk handler, whose calls do what their first job says.
	bulkVariable = "STRESS_BULK"
	bulkSize     = 500

	// rulesVariable gives the task rules, as parseRules reads them.
	rulesVariable = "STRESS_RULES"
)

// The headers that tell the handler what to do. Their values are durations.
const (
	headerWork    = "work"
	headerBackoff = "backoff"
)

// task's jobs have their numbers as ids.
var task = shareq.NewTask[[]byte]("stress")

// works makes a job take this long, or until its process is told to hurry.
func works(d time.Duration) shareq.EnqueueOption { return shareq.Header(headerWork, d.String()) }

// failsOnce makes a job's first attempt fail.
func failsOnce(backoff time.Duration) shareq.EnqueueOption {
	return shareq.Header(headerBackoff, backoff.String())
}

// runWorker is the main function of a worker process.
func runWorker() error {
	cfg, err := worker.ConfigFromEnv()
	if err != nil {
		return err
	}
	events := newEventWriter(os.Getenv(bufferVariable) != "")
	defer events.flush()
	cfg.KafkaOptions = append(cfg.KafkaOptions, kgo.ClientID(os.Getenv(workerVariable)))
	cfg.HandleDeadLetter = func(_ context.Context, letter shareq.DeadLetter) error {
		events.write(deadLettered, letter.ID)
		return nil
	}

	hurry := make(chan struct{})
	go followParent(hurry)
	mux := shareq.NewMux()
	run := func(ctx context.Context, jobs ...shareq.Job[[]byte]) error {
		for i := range jobs {
			events.write(started, jobs[i].ID)
		}
		end, err := succeeded, handle(ctx, &jobs[0], hurry)
		if err != nil {
			end = failed
		}
		for i := range jobs {
			events.write(end, jobs[i].ID)
		}
		return err
	}
	task := shareq.NewTask[[]byte](task.Kind(), parseRules(os.Getenv(rulesVariable))...)
	if os.Getenv(bulkVariable) == "" {
		task.Handle(mux, func(ctx context.Context, job shareq.Job[[]byte]) error { return run(ctx, job) })
	} else {
		task.HandleMany(mux, shareq.Bulk{Size: bulkSize}, func(ctx context.Context, jobs []shareq.Job[[]byte]) error {
			events.write(called, "0")
			return run(ctx, jobs...)
		})
	}
	callbackTask.Handle(mux, func(_ context.Context, job shareq.Job[[]byte]) error {
		if job.ID != batchID+"/callback" {
			return shareq.Permanent(errors.New("the callback has the id " + job.ID))
		}
		events.write(calledBack, strconv.Itoa(job.Batch.Succeeded))
		return nil
	})
	w, err := worker.New(cfg, mux)
	if err != nil {
		return err
	}
	go func() {
		for !passes(w.Readiness()) {
			time.Sleep(pollInterval)
		}
		events.write(ready, "0")
	}()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	return w.Run(ctx)
}

func handle(ctx context.Context, job *shareq.Job[[]byte], hurry <-chan struct{}) error {
	defer runtime.KeepAlive(job.Args)
	if work, ok := duration(&job.Message, headerWork); ok {
		select {
		case <-time.After(work):
		case <-hurry:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if backoff, ok := duration(&job.Message, headerBackoff); ok && job.Attempt == 1 {
		return shareq.RetryAfter(errors.New("the first attempt fails"), backoff)
	}
	return nil
}

func duration(msg *shareq.Message, header string) (time.Duration, bool) {
	text := msg.Header(header)
	if text == "" {
		return 0, false
	}
	d, err := time.ParseDuration(text)
	return d, err == nil
}

// followParent closes hurry at the first byte of standard input, and exits at its
// end, so that no worker outlives an interrupted benchmark.
func followParent(hurry chan<- struct{}) {
	if _, err := os.Stdin.Read(make([]byte, 1)); err == nil {
		close(hurry)
		_, _ = io.Copy(io.Discard, os.Stdin)
	}
	os.Exit(1)
}

func passes(probe http.Handler) bool {
	response := httptest.NewRecorder()
	probe.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	return response.Code == http.StatusOK
}

// eventWriter sends events to the benchmark. It has no ticker, so that an idle
// process spends nothing on it.
type eventWriter struct {
	buffered bool

	mu  sync.Mutex
	out *bufio.Writer
}

func newEventWriter(buffered bool) *eventWriter {
	return &eventWriter{buffered: buffered, out: bufio.NewWriterSize(os.Stdout, 2048*eventBytes)}
}

func (w *eventWriter) write(kind eventKind, id string) {
	e := event{kind: kind, job: jobNumber(id), at: time.Now()}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.buffered && w.out.Buffered() == 0 {
		time.AfterFunc(50*time.Millisecond, w.flush)
	}
	_, _ = w.out.Write(e.append(w.out.AvailableBuffer())) // fails only once the benchmark is gone
	if !w.buffered {
		_ = w.out.Flush()
	}
}

func (w *eventWriter) flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = w.out.Flush()
}

func jobNumber(id string) int {
	name, _, _ := strings.Cut(id, "@") // of a tick
	number, err := strconv.Atoi(name)
	if err != nil {
		panic(err) // only the benchmark enqueues
	}
	return number
}
