package worker_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

// twoQueues returns the rigs of two queues on one cluster, and one whose workers have both.
func twoQueues(t *testing.T, first, second worker.Queue) (a, b, both *rig) {
	a = newRig(t, 2)
	b = newRigOn(t, a.Cluster, 2)
	first.Name, second.Name = a.cfg.Queue, b.cfg.Queue
	both = new(*a)
	both.cfg.Queue, both.cfg.DeadLetterTopic, both.cfg.Queues = "", "", []worker.Queue{first, second}
	return a, b, both
}

func TestEachQueueKeepsItsOwnTopicsAndMetrics(t *testing.T) {
	t.Parallel()
	a, b, both := twoQueues(t, worker.Queue{}, worker.Queue{MaxSlots: 3})
	ids := slices.Concat(a.add("bad", 1), b.add("bad", 1))
	w := both.start(stepMux(func(_ context.Context, job stepJob) error {
		if job.Attempt == 1 {
			return shareq.RetryAfter(nil, 1500*time.Millisecond)
		}
		return shareq.Permanent(errors.New(job.Queue))
	}))
	w.awaitReady()
	for i, r := range []*rig{a, b} {
		r.drain()
		if l := r.onlyLetter(shareq.ReasonPermanent); l.ID != ids[i] || l.Error != r.cfg.Queue || l.Group != r.cfg.Queue || l.Attempt != 2 {
			t.Errorf("letter = %+v", l)
		}
		if slots, runs := w.metric("shareq_slots", r.cfg.Queue), w.metric("shareq_jobs_total", r.cfg.Queue); slots != []int{10, 3}[i] || runs != 2 {
			t.Errorf("queue %d has %d slots and %d runs", i, slots, runs)
		}
	}
}

func TestAnUrgentJobHasTheSlotThatACapLeaves(t *testing.T) {
	t.Parallel()
	high, low, both := twoQueues(t, worker.Queue{Priority: 1}, worker.Queue{MaxSlots: 9})
	low.add("hang", 30)
	var lowRuns, highRuns journal
	both.cfg.ShutdownTimeout = time.Millisecond
	w := both.start(stepMux(func(ctx context.Context, job stepJob) error {
		if job.Args.Do == "hang" {
			lowRuns.note(job)
			return block(ctx, nil)
		}
		return highRuns.succeed(ctx, job)
	}))
	lowRuns.await(t, 9)
	ids := high.add("quick", 20)
	high.drain()
	highRuns.want(t, ids, 1)
	if busy := w.metric("shareq_slots_busy", low.cfg.Queue); busy != 9 {
		t.Errorf("the capped queue has %d slots", busy)
	}
}

func TestAFreedSlotGoesToTheHigherQueueAlsoForARetry(t *testing.T) {
	t.Parallel()
	high, low, both := twoQueues(t, worker.Queue{Priority: 1}, worker.Queue{})
	both.cfg.Concurrency = 1
	low.add("low", 5)
	starts, finish := make(chan string, 100), make(chan struct{})
	w := both.start(stepMux(func(ctx context.Context, job stepJob) error {
		starts <- fmt.Sprint(job.Args.Do, job.Attempt)
		if job.Args.Do == "low" {
			return block(ctx, finish)
		}
		if job.Attempt == 1 {
			return shareq.RetryAfter(nil, 3*time.Second)
		}
		return nil
	}))
	next := func(want string) {
		t.Helper()
		if got := kafkatest.Receive(t, "the next start", starts); got != want {
			t.Fatalf("%s has started, want %s", got, want)
		}
	}
	next("low1")
	w.awaitReady()
	high.add("high", 1)
	time.Sleep(2 * time.Second) // until the last poll has ended, so that only a new one can find the job
	finish <- struct{}{}
	next("high1")
	next("low1")
	kafkatest.Eventually(t, "the retry is due", func() bool { // the topic may also have the first attempt, passed on
		return slices.ContainsFunc(high.Records(high.cfg.Queue+".retry"), func(r *kgo.Record) bool {
			return slices.ContainsFunc(r.Headers, func(h kgo.RecordHeader) bool { return h.Key == "shareq-attempts" && string(h.Value) == "1" })
		})
	})
	time.Sleep(2 * time.Second)
	finish <- struct{}{}
	next("high2")
	close(finish)
}

// outrank has a high queue take all slots from a low one that has fetched ahead. The
// high queue's jobs last until resume is called.
func outrank(t *testing.T, lowJobs int) (low *rig, w *running, lowRuns *journal, ids []string, resume func()) {
	high, low, both := twoQueues(t, worker.Queue{Priority: 1}, worker.Queue{})
	ids = low.add("low", lowJobs)
	lowRuns, gate := new(journal), make(chan struct{})
	var isOpen atomic.Bool
	w = both.start(stepMux(func(ctx context.Context, job stepJob) error {
		if job.Args.Do == "high" {
			return block(ctx, gate)
		}
		if !isOpen.Load() {
			time.Sleep(20 * time.Millisecond)
		}
		return lowRuns.succeed(ctx, job)
	}))
	lowRuns.await(t, 100)
	high.add("high", 20)
	w.awaitMetric(10, "shareq_slots_busy", high.cfg.Queue)
	return low, w, lowRuns, ids, func() {
		isOpen.Store(true)
		close(gate)
	}
}

func TestOutrankedJobsAreNotCopiedAround(t *testing.T) {
	t.Parallel()
	low, w, runs, ids, resume := outrank(t, 5000)
	time.Sleep(4 * kafkatest.Lock)
	if held := w.metric("shareq_memory_budget_used_bytes", low.cfg.Queue); held == 0 {
		t.Error("no low job was fetched ahead")
	}
	if copies := len(low.Records(low.names().Retry)); copies > 0 {
		t.Errorf("%d low jobs were copied", copies)
	}
	resume()
	low.drain()
	runs.want(t, ids, 1)
}

func TestOutrankedJobsGoToAWorkerThatWouldBeIdle(t *testing.T) {
	t.Parallel()
	low, _, runs, ids, resume := outrank(t, 5000)
	defer resume()
	low.start(stepMux(runs.succeed))
	low.drain()
	runs.want(t, ids, 1)
}

func TestAQueueThatCannotWriteStopsNoOther(t *testing.T) {
	t.Parallel()
	broken, sound, both := twoQueues(t, worker.Queue{Priority: 1}, worker.Queue{})
	both.cfg.MemoryBudget = 4 << 20
	var runs journal
	w := both.start(stepMux(func(ctx context.Context, job stepJob) error {
		if job.Args.Do == "fine" {
			return runs.succeed(ctx, job)
		}
		return shareq.RetryAfter(nil, time.Hour)
	}))
	w.awaitReady()
	for _, topic := range []string{broken.cfg.DeadLetterTopic, broken.names().Timers, broken.names().Retry} {
		broken.setTopic(topic, "max.message.bytes", "70")
	}
	kafkatest.Eventually(t, "the worker is not ready", func() bool {
		broken.add(strings.Repeat("x", 100_000), 10)
		time.Sleep(time.Second)
		return w.Ready() != nil
	})
	mustContain(t, w.Ready().Error(), fmt.Sprintf("queue %q: ", broken.cfg.Queue))
	ids := sound.add("fine", 500)
	sound.drain()
	runs.want(t, ids, 1)
}

func TestAnotherQueuesCrashingJobCostsNoJob(t *testing.T) {
	kafkatest.Heavy(t)
	t.Parallel()
	crashing, sound, _ := twoQueues(t, worker.Queue{}, worker.Queue{})
	crashing.cfg.Lease = 4 * time.Second
	killer, ids := crashing.add("exit", 1)[0], sound.add("work", 200)
	c := crashing.children()
	sound.children()
	c.env = []string{"SHAREQ_QUEUE=", "SHAREQ_DEAD_LETTER_TOPIC=", "SHAREQ_QUEUES=" + crashing.cfg.Queue + "," + sound.cfg.Queue}
	c.otherQueues, c.alwaysEvict = []string{sound.cfg.Queue}, true
	c.respawnUntilDrained()
	if l := crashing.onlyLetter(shareq.ReasonCrashed); l.ID != killer {
		t.Errorf("letter = %+v", l)
	}
	sound.noLetters()
	if done := c.count("done"); slices.ContainsFunc(ids, func(id string) bool { return done[id] == 0 }) {
		t.Errorf("%d of %d jobs are done", len(done), len(ids))
	}
}

func TestAMissingQueueFailsTheStartBeforeAnyJobRuns(t *testing.T) {
	t.Parallel()
	a, _, both := twoQueues(t, worker.Queue{}, worker.Queue{})
	both.cfg.Queues[1].Name = kafkatest.Name()
	ids := a.add("quick", 1)
	var runs journal
	w := both.launch(stepMux(runs.succeed))
	if kafkatest.Receive(t, "the start to fail", w.done); !errors.Is(w.err, shareq.ErrMissingTopic) {
		t.Fatalf("Run: %v", w.err)
	}
	mustContain(t, w.err.Error(), both.cfg.Queues[1].Name)
	runs.want(t, ids)
}

func TestTwoQueuesCanShareAGroup(t *testing.T) {
	t.Parallel()
	a, b, both := twoQueues(t, worker.Queue{}, worker.Queue{})
	group := kafkatest.Name()
	a.cfg.Group, b.cfg.Group, both.cfg.Group = group, group, group
	ids := slices.Concat(a.add("quick", 50), b.add("quick", 50))
	var runs journal
	both.start(stepMux(runs.succeed))
	a.drain()
	b.drain()
	runs.want(t, ids, 1)
}

func TestAScheduleBelongsToTheFirstQueueUnlessItNamesAnother(t *testing.T) {
	t.Parallel()
	a, b, both := twoQueues(t, worker.Queue{}, worker.Queue{Priority: 1})
	ticks := make(chan stepJob, 1000)
	mux := stepMux(func(_ context.Context, job stepJob) error {
		ticks <- job
		return nil
	})
	each := shareq.Every(time.Second)
	kafkatest.Must(t, errors.Join(stepTask.Schedule(mux, "first", each, step{Do: a.cfg.Queue}),
		stepTask.Schedule(mux, "named", each.On(b.cfg.Queue), step{Do: b.cfg.Queue}), stepTask.Schedule(mux, "other", each.On("elsewhere"), step{})))
	w := both.start(mux)
	for seen := map[string]int{}; min(seen[a.cfg.Queue], seen[b.cfg.Queue]) < 3; {
		job := kafkatest.Receive(t, "a tick", ticks)
		if seen[job.Queue]++; job.Queue != job.Args.Do {
			t.Fatalf("tick %s ran in the wrong queue", job.ID)
		}
	}
	mustContain(t, w.log.String(), "schedule=other queue=elsewhere")
}

func TestABadCombinationOfQueuesNamesItsField(t *testing.T) {
	all := regexp.MustCompile(".")
	for want, cfg := range map[string]worker.Config{
		"Queues: is set, and so is Queue":                 {Queue: "a", Queues: []worker.Queue{{Name: "b"}}},
		`Queues[1].Name: "a" is there twice`:              {Queues: []worker.Queue{{Name: "a"}, {Name: " a "}}},
		"Queues[0].Weight: -1":                            {Queues: []worker.Queue{{Name: "a", Weight: -1}}},
		"Queues[0].MaxSlots: 11":                          {Queues: []worker.Queue{{Name: "a", MaxSlots: 11}}},
		"Queues[0]: needs either":                         {Queues: []worker.Queue{{}}},
		"Queues[1]: needs either":                         {Queues: []worker.Queue{{Name: "a"}, {Name: "b", Pattern: all}}},
		"Queues[0].Name: ":                                {Queues: []worker.Queue{{Name: "a b"}}},
		`Queues[0].Name: "a.retry" is a topic of`:         {Queues: []worker.Queue{{Name: "a.retry"}, {Name: "a"}}},
		"Queues[0].Pattern: with StartAtLatest":           {Queues: []worker.Queue{{Pattern: all}}, StartAtLatest: true},
		`DeadLetterTopic: "b" is a topic that the worker`: {Queues: []worker.Queue{{Name: "a"}, {Name: "b"}}, DeadLetterTopic: "b"},
		`Queues: has only patterns, so schedule "tick"`:   {Queues: []worker.Queue{{Pattern: all}}},
	} {
		cfg.Brokers = []string{"127.0.0.1:1"}
		mux := stepMux(new(journal).succeed)
		kafkatest.Must(t, stepTask.Schedule(mux, "tick", shareq.Every(time.Hour), step{}))
		if _, err := worker.New(cfg, mux); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAWorkerThatIsRefusedLeavesNoMetricsBehind(t *testing.T) {
	cfg := worker.Config{Brokers: []string{"127.0.0.1:1"}, Metrics: prometheus.NewRegistry(), Logger: slog.New(slog.DiscardHandler)}
	newWorker := func(queues ...worker.Queue) error {
		cfg.Queues = queues
		_, err := worker.New(cfg, stepMux(new(journal).succeed))
		return err
	}
	kafkatest.Must(t, newWorker(worker.Queue{Name: "taken"}))
	if newWorker(worker.Queue{Name: "free"}, worker.Queue{Name: "taken"}) == nil {
		t.Error("two workers have one queue's metrics")
	}
	kafkatest.Must(t, newWorker(worker.Queue{Name: "free"}))
}

func TestQueuesFromTheEnvironment(t *testing.T) {
	read := func(queues string) (worker.Config, error) {
		return worker.ConfigFromEnv(worker.WithEnvPrefix(kafkatest.Setenv(t, map[string]string{"BROKERS": "a:1", "QUEUES": queues})))
	}
	const want = `[{urgent <nil> -1 0 0 false false} {mail <nil> 0 3 2 false true} { ^t-(a|b){1,2}:?$ 0 2 0 false false} {a.b <nil> 0 0 0 false false}]`
	for _, text := range []string{
		"urgent:priority=-1,mail:weight=3:max_slots=2:fair,/^t-(a|b){1,2}:?$/:weight=2,a.b",
		" urgent : Priority = -1 , mail:MaxSlots=2: Fair:WEIGHT=3; /^t-(a|b){1,2}:?$/ :weight=2 a.b, ",
		"\r\nurgent:priority=-1\r\n\r\nmail:fair:weight=+3:max-slots=2\n/^t-(a|b){1,2}:?$/:weight=2\na.b\n",
	} {
		if cfg, err := read(text); err != nil || fmt.Sprint(cfg.Queues) != want {
			t.Errorf("%q gives %v, %v", text, cfg.Queues, err)
		}
	}
	for text, want := range map[string]string{
		"mail:3": "such as mail", "mail=3": "such as mail", "tenant-*": "such as mail", "/(/": "missing closing", "mail:size=3": "not priority, weight, max_slots, ordered or fair",
		"mail:weight=1:weight=2": "repeated", "mail:weight=1.5": "not a whole number", "mail:max_slots=0": "is 0", "mail,mail": "twice", "mail:weight=-2": "Weight",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), "_QUEUES") || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}
