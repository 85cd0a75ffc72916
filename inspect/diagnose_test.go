package inspect

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/topology"
)

// troubles returns the findings that are not OK, each of which must have a remedy.
func (r *rig) troubles() []Finding {
	r.t.Helper()
	findings, err := r.Diagnose(r.t.Context())
	must(r.t, err)
	findings = slices.DeleteFunc(findings, func(f Finding) bool {
		return f.Severity == SeverityOK || r.kafka.Fake != nil && strings.HasPrefix(f.Detail, "min.insync.replicas=1") // the embedded cluster's default
	})
	for _, f := range findings {
		if f.Remedy == "" {
			r.t.Errorf("no remedy for %+v", f)
		}
	}
	return findings
}

func (r *rig) awaitFinding(severity Severity, detail string) (found Finding) {
	r.t.Helper()
	var last []Finding
	defer func() { r.t.Logf("the last findings: %+v", last) }()
	kafkatest.Eventually(r.t, "there is the finding "+detail, func() bool {
		last = r.troubles()
		i := slices.IndexFunc(last, func(f Finding) bool { return f.Severity == severity && strings.Contains(f.Detail, detail) })
		if i >= 0 {
			found = last[i]
		}
		return i >= 0
	})
	return found
}

func TestSetupIsSafeToRepeat(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), Config{Group: kafkatest.Name()})
	changes := func(opts SetupOptions) (names []string) {
		t.Helper()
		steps, err := r.Setup(t.Context(), opts)
		must(t, err)
		for _, step := range steps {
			if step.Changed {
				names = append(names, step.Name)
			}
		}
		return names
	}
	own := r.queue.Names.Group + "." + r.queue.Names.Queue
	all := []string{r.queue.Names.Queue, own + ".dlq", own + ".dlq.ledger", own + ".retry", own + ".timers", own + ".shareq-control", own + ".shareq-status", own + ".shareq-gates", r.queue.Names.Group, own + ".retry"}
	for _, opts := range []SetupOptions{{DryRun: true}, {Partitions: 2}} {
		if diff := cmp.Diff(all, changes(opts)); diff != "" {
			t.Fatalf("changes with %+v (-want +got):\n%s", opts, diff)
		}
	}
	if again := changes(SetupOptions{Partitions: 5}); len(again) > 0 {
		t.Errorf("a second run changed %v", again)
	}
	if troubles := r.troubles(); len(troubles) > 0 {
		t.Errorf("a queue that was just set up has %+v", troubles)
	}
}

func TestDiagnoseAndFixSettings(t *testing.T) {
	kafkatest.Run(t, func(t *testing.T, kafka *kafkatest.Cluster) {
		r := newRig(t, kafka, Config{})
		r.awaitFinding(SeverityFault, "does not exist")

		kafka.CreateTopic(r.queue.Names.Queue, 1, "cleanup.policy=compact")
		kafka.CreateTopic(r.queue.Names.Timers, 1, "cleanup.policy=delete")
		kafka.CreateTopic(r.queue.Names.DeadLetters, 1, "retention.ms=60000")
		kafka.SetGroup(r.queue.Names.Group, topology.Isolation+"=read_uncommitted", topology.OffsetReset+"=latest")
		r.setUp(0)
		r.awaitFinding(SeverityFault, "cleanup.policy=delete removes waiting jobs")
		r.awaitFinding(SeverityWarning, "removes its dead letters after 1m0s")
		r.awaitFinding(SeverityWarning, "runs the jobs of aborted transactions")
		for _, f := range r.troubles() {
			if f.Fix != nil {
				must(t, f.Fix(t.Context()))
			}
		}
		kafkatest.Eventually(t, "only the user's own topic is at fault", func() bool {
			left := r.troubles()
			return len(left) == 1 && left[0].Subject == "topic "+r.queue.Names.Queue && left[0].Severity == SeverityFault
		})
	})
}

func TestDiagnoseJobsLostToRetention(t *testing.T) {
	if !kafkatest.Real() {
		t.Skip("the embedded broker moves a group's start along with the log's")
	}
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), Config{}).setUp(1)
	r.enqueue(3)
	stop := r.work(func(context.Context, shareq.Job[[]byte]) error { return nil })
	kafkatest.Eventually(t, "the jobs are done", func() bool { return r.stats().Backlog == 0 })
	stop()
	r.dropQueueBefore(3)
	if troubles := r.troubles(); len(troubles) > 0 {
		t.Fatalf("with only finished jobs removed there is %+v", troubles)
	}
	r.enqueue(10)
	r.dropQueueBefore(10)
	r.awaitFinding(SeverityFault, "retention has removed 7 unfinished jobs")
}

func TestDiagnoseBlockedWindow(t *testing.T) {
	kafkatest.Run(t, func(t *testing.T, kafka *kafkatest.Cluster) {
		r := newRig(t, kafka, Config{DisableTimers: true}).setUp(1)
		r.enqueue(7)
		r.enqueue(1, shareq.ID("stuck"))
		for range 30 { // a broker may hand out all of a producer batch, however far that is past the window
			r.enqueue(defaultWindow / 10)
		}
		r.work(func(ctx context.Context, job shareq.Job[[]byte]) error {
			if job.ID == "stuck" {
				<-ctx.Done()
			}
			return nil
		})
		r.awaitFinding(SeverityFault, `partition 0 is blocked at offset 7 by job "stuck"`)
	})
}

func TestDiagnoseAndFixStallAfterAbortedTransaction(t *testing.T) {
	if !kafkatest.Real() {
		t.Skip("the embedded broker does not stall")
	}
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), Config{}).setUp(1)
	producer := r.kafka.NewClient(kgo.TransactionalID(kafkatest.Name()), kgo.ProducerBatchMaxBytes(16<<10))
	transact := func(jobs int, end kgo.TransactionEndTry) {
		must(t, producer.BeginTransaction())
		records := make([]*kgo.Record, jobs)
		for i := range records {
			records[i] = &kgo.Record{Topic: r.queue.Names.Queue, Headers: r.letter(i, rawTask.Kind()).Headers}
		}
		must(t, producer.ProduceSync(t.Context(), records...).FirstErr())
		must(t, producer.EndTransaction(t.Context(), end))
	}
	const before, aborted, after = 3, 5000, 4
	transact(before, kgo.TryCommit)
	transact(aborted, kgo.TryAbort)
	transact(after, kgo.TryCommit)
	if i := slices.IndexFunc(r.troubles(), func(f Finding) bool { return f.Fix != nil }); i >= 0 {
		t.Fatal("there is a fix on offer that would skip the jobs before the aborted ones")
	}

	var ranBefore, ranAfter atomic.Int32
	count := func(_ context.Context, job shareq.Job[[]byte]) error {
		switch offset := job.Source.Offset; {
		case offset < before:
			ranBefore.Add(1)
		case offset > before+aborted:
			ranAfter.Add(1)
		default:
			t.Errorf("the aborted job at offset %d ran", offset)
		}
		return nil
	}
	stop := r.work(count)
	stall := r.awaitFinding(SeverityFault, fmt.Sprintf("aborted transactions up to offset %d", before+1+aborted))
	if err := stall.Fix(t.Context()); err == nil || !strings.Contains(err.Error(), "stop its workers") {
		t.Fatalf("with a worker running, the fix returned %v", err)
	}
	if stop(); ranBefore.Load() != before || ranAfter.Load() > 0 {
		t.Fatalf("before the fix, %d and %d jobs ran", ranBefore.Load(), ranAfter.Load())
	}
	must(t, stall.Fix(t.Context()))
	r.work(count)
	kafkatest.Eventually(t, "the jobs after the aborted ones have run", func() bool { return ranAfter.Load() == after })
	if copies := len(r.kafka.Records(r.queue.Names.Retry)); copies == 0 || copies > before {
		t.Errorf("of the %d jobs before the aborted ones, %d were put in the retry topic", before, copies)
	}
}
