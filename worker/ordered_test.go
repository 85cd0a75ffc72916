package worker_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wait/owner"
	"github.com/shareq-go/shareq/internal/wire"
)

func newOrderedRig(t *testing.T, partitions int32) *rig {
	t.Helper()
	r := newRig(t, partitions)
	r.ordered = true
	return r
}

// sequences is the numbers of the jobs that have started, by record key.
type sequences struct {
	overlap
	mu      sync.Mutex
	numbers map[string][]int
	total   int
}

func (s *sequences) note(job stepJob) (leave func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.numbers == nil {
		s.numbers = map[string][]int{}
	}
	s.numbers[string(job.Key)] = append(s.numbers[string(job.Key)], job.Args.N)
	s.total++
	return s.enter(string(job.Key))
}

func (s *sequences) succeed(_ context.Context, job stepJob) error {
	s.note(job)()
	return nil
}

func (s *sequences) await(t *testing.T, starts int) {
	t.Helper()
	kafkatest.Eventually(t, "enough jobs have started", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.total >= starts
	})
}

func (s *sequences) want(t *testing.T, key string, numbers ...int) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if got := s.numbers[key]; !slices.Equal(got, numbers) || s.mostOf(key) > 1 {
		t.Errorf("the jobs of %q started as %v, %d at once; want %v", key, got, s.mostOf(key), numbers)
	}
}

func upTo(n int) (numbers []int) {
	for i := range n {
		numbers = append(numbers, i)
	}
	return numbers
}

func TestAnOrderedQueueRunsEachKeyInOrderThroughADeploy(t *testing.T) {
	t.Parallel()
	r := newOrderedRig(t, 4)
	const keys, each = 8, 20
	var started sequences
	mux := stepMux(started.succeed)
	add := func(first int) {
		var specs []shareq.Spec
		for i := range keys * each {
			specs = append(specs, stepTask.Spec(step{N: first + i/keys}, shareq.Key(strconv.Itoa(i%keys))))
		}
		_, err := r.queue.Send(t.Context(), specs...)
		kafkatest.Must(t, err)
	}
	add(0)
	old := r.start(mux)
	started.await(t, 1)
	next := r.start(mux)
	add(each)
	next.awaitReady()
	add(2 * each)
	old.stop()
	add(3 * each)
	r.drain()
	for key := range keys {
		started.want(t, strconv.Itoa(key), upTo(4*each)...)
	}
	in := r.inspector()
	if s, err := in.Stats(t.Context()); err != nil || s.Backlog != 0 || s.Workers != 1 {
		t.Errorf("the stats are %+v: %v", s, err)
	}
	findings, err := in.Diagnose(t.Context())
	kafkatest.Must(t, err)
	for _, f := range findings {
		if f.Severity == inspect.SeverityFault || (f.Subject == "group "+r.cfg.Queue && f.Severity != inspect.SeverityOK) {
			t.Errorf("the doctor says %+v", f)
		}
	}
}

func TestAnOrderedJobHoldsUpItsOwnKeyUntilItEndsForGood(t *testing.T) {
	t.Parallel()
	r := newOrderedRig(t, 1)
	in := r.readyInspector()
	var started sequences
	r.start(ruledMux(func(_ context.Context, job stepJob) error {
		defer started.note(job)()
		switch {
		case job.Args.Do == "fail once" && job.Attempt == 1:
			return errors.New("once")
		case job.Args.Do == "back off":
			return shareq.RetryAfter(nil, year)
		case job.Args.Do == "die":
			return shareq.Permanent(errors.New("no"))
		}
		return nil
	}, shareq.WithConcurrency[step]("all", nil, 1)))
	k := shareq.Key("k")
	ids, err := r.queue.Send(t.Context(),
		stepTask.Spec(step{N: 0}, k, shareq.After(300*time.Millisecond)), stepTask.Spec(step{N: 1, Do: "fail once"}, k), stepTask.Spec(step{N: 2, Do: "die"}, k),
		stepTask.Spec(step{N: 3, Do: "back off"}, k), stepTask.Spec(step{N: 4}, k), stepTask.Spec(step{N: 5}, k))
	kafkatest.Must(t, err)
	started.await(t, 5)
	r.add("succeed", 3, shareq.Key("other"))
	r.Produce(&kgo.Record{Topic: r.cfg.Queue, Value: []byte(`{"N":7}`), Headers: []kgo.RecordHeader{{Key: "shareq-kind", Value: []byte("step")}}})
	started.await(t, 9)
	awaitState(t, in, ids[5], inspect.JobWaiting)
	started.want(t, "k", 0, 1, 1, 2, 3)

	_, err = in.Replay(t.Context(), inspect.Filter{All: true}, inspect.ReplayOptions{ToQueue: true})
	mustContain(t, errorText(err), "ordered queue", "without ToQueue")
	_, err = in.Replay(t.Context(), inspect.Filter{All: true}, inspect.ReplayOptions{})
	kafkatest.Must(t, err)
	awaitWaiting(t, in, 3)
	kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{ID: ids[4]}))
	kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{ID: ids[3]}))
	r.drain()
	started.want(t, "k", 0, 1, 1, 2, 3, 5, 2)
	started.want(t, "other", 0, 1, 2)
	started.want(t, "", 7)
}

func errorText(err error) string {
	if err == nil {
		return "no error"
	}
	return err.Error()
}

func TestAnOrderedQueueIsReadOnlySoFarAhead(t *testing.T) {
	kafkatest.Heavy(t)
	t.Parallel()
	r := newOrderedRig(t, 1)
	in := r.readyInspector()
	const jobs = owner.MaxAhead + 2000
	r.add("hang", jobs) // each has a key of its own, so all wait only for a slot
	w := r.start(stepMux(func(ctx context.Context, _ stepJob) error { return block(ctx, nil) }))
	awaitStats(t, in, "the gates are full", func(s inspect.Stats) bool {
		return s.DueAtGates >= owner.MaxAhead-1000 && s.Backlog > 1000
	})
	kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{All: true}))
	w.awaitMetric(jobs, "shareq_cancelled_jobs_total")
}

func TestAWorkerThatDisagreesAboutOrderIsRefused(t *testing.T) {
	t.Parallel()
	for ordered, want := range map[bool]string{true: "in order", false: "in no order"} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1)
			r.ordered = ordered
			var runs journal
			ids := r.add("succeed", 3)
			w := r.start(stepMux(runs.succeed))
			r.drain()
			w.stop()
			r.ordered = !ordered
			refused := r.launch(stepMux(runs.succeed))
			kafkatest.Receive(t, "the refusal", refused.done)
			mustContain(t, errorText(refused.err), "has read queue", want, "Ordered", "another Group")
			runs.want(t, ids, 1)
		})
	}
}

func TestAnOrderedQueueSkipsHistoryIfAskedAndThenFollowsNewPartitions(t *testing.T) {
	t.Parallel()
	r := newOrderedRig(t, 1)
	r.cfg.StartAtLatest = true
	var runs journal
	history := r.add("succeed", 3)
	w := r.start(stepMux(runs.succeed))
	w.awaitReady()
	ids := r.add("succeed", 3)
	r.drain()
	w.stop()

	_, err := r.Admin.CreatePartitions(t.Context(), 1, r.cfg.Queue)
	kafkatest.Must(t, err)
	record, id, err := stepTask.Record(t.Context(), r.queue, step{})
	kafkatest.Must(t, err)
	kafkatest.Eventually(t, "the new partition takes a job", func() bool {
		record.Partition = 1
		client := r.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner()))
		defer client.Close()
		return client.ProduceSync(t.Context(), record).FirstErr() == nil
	})
	// The group's offsets expire after a week without workers.
	_, err = r.Admin.DeleteGroup(t.Context(), r.names().Gates)
	kafkatest.Must(t, err)
	ids = append(ids, r.add("succeed", 3)...)
	r.start(stepMux(runs.succeed))
	runs.await(t, len(ids)+1)
	r.drain()
	runs.want(t, append(ids, id), 1)
	runs.want(t, history)
}

func TestAnOrderedQueueGoesOnPastJobsThatAreTooLarge(t *testing.T) {
	t.Parallel()
	r := newOrderedRig(t, 1)
	r.CreateTopic(r.names().Gates, 1, "cleanup.policy=compact", "max.message.bytes=100000")
	send := func(n int, padding []byte, codec kgo.CompressionCodec) {
		record, _, err := stepTask.Record(t.Context(), r.queue, step{N: n}, shareq.Key("k"), shareq.ID(strconv.Itoa(n)))
		kafkatest.Must(t, err)
		record.Value = append(record.Value, padding...)
		client := r.NewClient(kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(90<<20))
		kafkatest.Must(t, client.ProduceSync(t.Context(), record).FirstErr())
	}
	noise := make([]byte, 200_000)
	_, _ = rand.Read(noise)
	send(0, nil, kgo.NoCompression())
	send(1, noise, kgo.NoCompression())
	send(2, bytes.Repeat([]byte(" "), wire.MaxBatchBytes), kgo.ZstdCompression())
	send(3, nil, kgo.NoCompression())
	var started sequences
	r.start(stepMux(started.succeed))
	r.drain()
	started.want(t, "k", 0, 3)
	var offsets []int64
	for _, record := range r.Records(r.cfg.DeadLetterTopic) {
		letter, err := shareq.ParseDeadLetter(record)
		if offsets = append(offsets, letter.Source.Offset); err != nil || letter.Reason != shareq.ReasonMalformed || !letter.PayloadAtSource {
			t.Errorf("a letter is %+v: %v", letter, err)
		}
	}
	if slices.Sort(offsets); !slices.Equal(offsets, []int64{1, 2}) {
		t.Errorf("the letters point to the offsets %v", offsets)
	}
}

func TestAnOrderedQueueRunsOnlyCommittedJobs(t *testing.T) {
	t.Parallel()
	r := newOrderedRig(t, 1)
	client := r.NewClient(kgo.TransactionalID(kafkatest.Name()))
	for n, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		record, _, err := stepTask.Record(t.Context(), r.queue, step{N: n}, shareq.Key("k"))
		kafkatest.Must(t, errors.Join(err, client.BeginTransaction()))
		kafkatest.Must(t, client.ProduceSync(t.Context(), record).FirstErr())
		kafkatest.Must(t, client.EndTransaction(t.Context(), end))
	}
	var started sequences
	r.start(stepMux(started.succeed))
	r.drain()
	started.want(t, "k", 0, 2)
}
