package inspect

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/letters"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker"
)

func TestMain(m *testing.M) {
	kafkatest.TuneTests()
	goleak.VerifyTestMain(m)
}

const (
	day = 24 * time.Hour

	// These are as in the packages that have them.
	maxCauses, replayBatchJobs, defaultWindow = 1000, 2000, 2000
)

var (
	must    = kafkatest.Must
	rawTask = shareq.NewTask[[]byte]("raw")
)

// rig is an inspector of a queue that no other test uses.
type rig struct {
	*Inspector
	t     *testing.T
	kafka *kafkatest.Cluster
}

func newRig(t *testing.T, kafka *kafkatest.Cluster, cfg Config) *rig {
	t.Helper()
	if cfg.Brokers = kafka.Brokers; cfg.Queue == "" {
		cfg.Queue = kafkatest.Name()
	}
	cfg.KafkaOptions = slices.Concat(kafka.Options, cfg.KafkaOptions)
	in, err := New(cfg)
	must(t, err)
	t.Cleanup(in.Close)
	return &rig{in, t, kafka}
}

// readyRig returns a rig whose queue is set up.
func readyRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	return newRig(t, kafkatest.Start(t), Config{}).setUp(2)
}

func (r *rig) setUp(partitions int) *rig {
	r.t.Helper()
	_, err := r.Setup(r.t.Context(), SetupOptions{Partitions: partitions})
	must(r.t, err)
	return r
}

var failedAt = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// letter returns the dead letter of the job at offset n, which failed n seconds after failedAt.
func (r *rig) letter(n int, kind string) *wire.Letter {
	source := wire.Position{Topic: r.queue.Names.Queue, Offset: int64(n)}
	return &wire.Letter{
		Job: wire.Job{
			ID: jobID(n), Kind: kind, Value: fmt.Appendf(nil, `{"n":%d}`, n), Source: source, EnqueuedAt: failedAt.Add(-time.Hour),
			Headers: []kgo.RecordHeader{{Key: wire.HeaderKind, Value: []byte(kind)}, {Key: wire.HeaderID, Value: []byte(jobID(n))}},
		},
		Queue: r.queue.Names.Queue, Group: r.queue.Names.Group, Reason: string(shareq.ReasonExhausted), Error: "no luck",
		Attempts: 3, FailedAt: failedAt.Add(time.Duration(n) * time.Second), Rejected: source,
	}
}

func jobID(n int) string { return "job-" + strconv.Itoa(n) }

// bury writes n letters, whose kinds are "even" and "odd".
func (r *rig) bury(n int) {
	r.t.Helper()
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = r.letter(i, []string{"even", "odd"}[i%2]).Record(r.queue.Names.DeadLetters)
	}
	r.kafka.Produce(records...)
}

var anyLetter = []JobState{JobDead, JobReplayed}

// storedLetters returns them as they lie in their topic.
func (r *rig) storedLetters(filter Filter) (stored []letters.Letter) {
	r.t.Helper()
	snapshot, err := r.letters.Snapshot(r.t.Context())
	must(r.t, err)
	for letter, err := range snapshot.All(r.t.Context(), filter.compile()) {
		must(r.t, err)
		stored = append(stored, letter)
	}
	return stored
}

// list returns the first page.
func (r *rig) list(filter Filter) []JobStatus {
	r.t.Helper()
	jobs, _, err := r.Jobs(r.t.Context(), filter, Page{Limit: 10_000})
	must(r.t, err)
	return jobs
}

func (r *rig) letterIDs(filter Filter) (ids []string) {
	r.t.Helper()
	for _, letter := range r.storedLetters(filter) {
		ids = append(ids, letter.ID)
	}
	return ids
}

// copies returns what the retry topic holds, by id.
func (r *rig) copies() map[string][]wire.Copy {
	r.t.Helper()
	copies := map[string][]wire.Copy{}
	for _, record := range r.kafka.Records(r.queue.Names.Retry) {
		job, err := wire.ParseCopy(record)
		must(r.t, err)
		copies[job.ID] = append(copies[job.ID], job)
	}
	return copies
}

func (r *rig) wantEachReplayedOnce(n int) {
	r.t.Helper()
	copies := r.copies()
	for i := range n {
		if got := len(copies[jobID(i)]); got != 1 {
			r.t.Fatalf("%s was replayed %d times", jobID(i), got)
		}
	}
	if pending := r.storedLetters(Filter{}); len(pending) > 0 {
		r.t.Fatalf("%d letters are still pending", len(pending))
	}
}

func (r *rig) stats() Stats {
	r.t.Helper()
	stats, err := r.Stats(r.t.Context())
	must(r.t, err)
	return stats
}

func (r *rig) enqueue(n int, opts ...shareq.EnqueueOption) {
	r.t.Helper()
	queue, err := shareq.NewQueue(r.kafka.Client, r.queue.Names.Queue)
	must(r.t, err)
	_, err = rawTask.EnqueueMany(r.t.Context(), queue, make([][]byte, n), opts...)
	must(r.t, err)
}

// work runs a real worker until the test ends or stop is called.
func (r *rig) work(handle func(context.Context, shareq.Job[[]byte]) error) (stop func()) {
	r.t.Helper()
	mux := shareq.NewMux()
	rawTask.Handle(mux, handle)
	return r.workMux(mux, 0)
}

// workMux is work for any tasks, with so many slots or else the default.
func (r *rig) workMux(mux *shareq.Mux, slots int) (stop func()) {
	r.t.Helper()
	w, err := worker.New(worker.Config{
		Concurrency: slots, KafkaOptions: r.kafka.Options,
		Brokers: r.kafka.Brokers, Queue: r.queue.Names.Queue, Group: r.queue.Names.Group, DeadLetterTopic: r.queue.Names.DeadLetters,
		DisableTimers: r.queue.Config.DisableTimers, DeliveryLimit: 5, ShutdownTimeout: time.Second, Logger: slog.New(slog.DiscardHandler),
	}, mux)
	must(r.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := w.Run(ctx); err != nil {
			r.t.Errorf("the worker failed: %v", err)
		}
	}()
	stop = func() { cancel(); <-done }
	r.t.Cleanup(stop)
	return stop
}

func wantResult(t *testing.T, got ChangeResult, err error, want ChangeResult) {
	t.Helper()
	if err != nil || got != want {
		t.Fatalf("got %+v, %v; want %+v", got, err, want)
	}
}

// withRig gives a test a queue that is set up, and fake time on the embedded broker.
func withRig(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	kafkatest.Run(t, func(t *testing.T, kafka *kafkatest.Cluster) { test(t, newRig(t, kafka, Config{}).setUp(2)) })
}

func (r *rig) send(specs ...shareq.Spec) {
	r.t.Helper()
	queue, err := shareq.NewQueue(r.kafka.Client, r.queue.Names.Queue)
	must(r.t, err)
	_, err = queue.Send(r.t.Context(), specs...)
	must(r.t, err)
}

func (r *rig) awaitState(id string, state JobState) (job JobStatus) {
	r.t.Helper()
	defer func() {
		if job.State != state {
			r.t.Logf("the job is %+v", job)
		}
	}()
	kafkatest.Eventually(r.t, id+" is "+string(state), func() bool {
		var err error
		job, err = r.Job(r.t.Context(), id)
		must(r.t, err)
		return job.State == state
	})
	return job
}

// awaitListed waits until a listing has these jobs, each as its id and state, in any order.
func (r *rig) awaitListed(filter Filter, want ...string) {
	r.t.Helper()
	var got []string
	defer func() {
		if !slices.Equal(got, want) {
			r.t.Logf("%+v lists %q", filter, got)
		}
	}()
	slices.Sort(want)
	kafkatest.Eventually(r.t, fmt.Sprintf("the listing has %q", want), func() bool {
		got = convertAll(r.list(filter), func(job JobStatus) string { return job.ID + " " + string(job.State) })
		slices.Sort(got)
		return slices.Equal(got, want)
	})
}
