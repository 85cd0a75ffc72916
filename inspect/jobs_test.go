package inspect

import (
	"context"
	"errors"
	"slices"
	"time"

	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
	"github.com/shareq-go/shareq/internal/wire"
)

func TestJobsAreFoundByTenantBatchAndGateInEveryState(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		mux, acme := shareq.NewMux(), shareq.Tenant("acme")
		plain := shareq.NewTask[string]("plain", shareq.WithStatus(time.Hour))
		limited := shareq.NewTask[string]("limited", shareq.WithStatus(time.Hour), shareq.WithConcurrency("calls", func(key string) string { return key }, 1))
		plain.Handle(mux, byArgs)
		limited.Handle(mux, func(ctx context.Context, _ shareq.Job[string]) error {
			<-ctx.Done()
			return ctx.Err()
		})
		must(t, r.Pause(t.Context(), Match{ID: "paused", Tenant: "acme"}))
		r.send(plain.Spec("", shareq.ID("scheduled"), acme, shareq.After(time.Hour)), plain.Spec("", shareq.ID("paused"), acme), plain.Spec("", shareq.ID("other")))
		r.awaitListed(Filter{States: []JobState{JobScheduled, JobPaused}}, "scheduled scheduled", "paused paused") // with no worker
		r.workMux(mux, 0)
		r.send(limited.Spec("a", shareq.ID("holder"), acme), limited.Spec("b", shareq.ID("elsewhere")))
		r.awaitState("holder", JobRunning)
		r.send(limited.Spec("a", shareq.ID("waiter"), acme))
		queue, err := shareq.NewQueue(r.kafka.Client, r.queue.Names.Queue)
		must(t, err)
		members := []shareq.Spec{plain.Spec("", acme), plain.Spec("refuse", acme), plain.Spec("fail", acme)}
		_, err = queue.SendBatch(t.Context(), "b", slices.Values(members), plain.Spec(""))
		must(t, err)

		inBatch := []string{"b/0 succeeded", "b/1 dead", "b/2 retrying"}
		r.awaitListed(Filter{Batch: "b"}, inBatch...)
		r.awaitListed(Filter{Tenants: []string{"acme"}}, append(inBatch, "scheduled scheduled", "paused paused", "holder running", "waiter waiting")...)
		r.awaitListed(Filter{Rule: "calls", Key: "a"}, "holder running", "waiter waiting")
		r.awaitListed(Filter{Rule: "calls", States: []JobState{JobRunning}}, "holder running", "elsewhere running")
		r.awaitListed(Filter{States: []JobState{JobWaiting}}, "waiter waiting", "b/callback waiting")
		if gate := r.awaitState("waiter", JobWaiting).Gate; gate != (JobGate{Type: "concurrency", Rule: "calls", Key: "a"}) {
			t.Errorf("the waiter's gate is %+v", gate)
		}
		must(t, r.Cancel(t.Context(), Match{Tenant: "acme"}))
		r.awaitListed(Filter{States: []JobState{JobCancelled}}, "b/2 cancelled", "scheduled cancelled", "paused cancelled", "holder cancelled", "waiter cancelled")
		_, _, err = r.Jobs(t.Context(), Filter{States: []JobState{"Dead"}}, Page{})
		wantError(t, err, "the states are [queued ")
	})
}

func TestAThousandIDsTakeFewRequests(t *testing.T) {
	t.Parallel()
	const ids, mostRequests = 1000, 1300
	var sent atomic.Int64
	counter := afterRequest(func() { sent.Add(1) })
	r := newRig(t, kafkatest.Start(t), Config{KafkaOptions: []kgo.Opt{kgo.WithHooks(counter)}}).setUp(8)
	task, mux := shareq.NewTask[string]("mail", shareq.WithStatus(time.Hour)), shareq.NewMux()
	task.Handle(mux, byArgs)
	var specs []shareq.Spec
	var filter Filter
	for n := range 3 * ids {
		specs = append(specs, task.Spec([]string{"", "refuse", "fail", ""}[n%4], shareq.ID(jobID(n))))
		if n%3 == 0 {
			filter.IDs = append(filter.IDs, jobID(n))
		}
	}
	r.send(specs...)
	stop := r.workMux(mux, 100)
	kafkatest.Eventually(t, "all have run", func() bool { return r.stats().Backlog == 0 })
	stop()

	before := sent.Load()
	jobs, next, err := r.Jobs(t.Context(), filter, Page{})
	requests := sent.Load() - before
	if t.Logf("%d requests", requests); err != nil || next != "" || len(jobs) != ids || requests > mostRequests {
		t.Fatalf("%d jobs have taken %d requests: %v", len(jobs), requests, err)
	}
	for i, job := range jobs {
		if want := []JobState{JobSucceeded, JobDead, JobRetrying, JobSucceeded}[3*i%4]; job.ID != jobID(3*i) || job.State != want {
			t.Fatalf("the job at %d is %+v, and should be %s", i, job, want)
		}
	}
}

// Between the pages, the oldest records are deleted, and the timers are written again so that compaction moves them.
func TestPagingWhileRetentionAndCompactionRun(t *testing.T) {
	t.Parallel()
	const each = 300
	kafka := kafkatest.Start(t)
	r := newRig(t, kafka, Config{})
	names := r.queue.Names
	kafka.CreateTopic(names.Timers, 1, "cleanup.policy=compact", "segment.ms=100", "min.cleanable.dirty.ratio=0.01", "min.compaction.lag.ms=0", "max.compaction.lag.ms=100")
	r.setUp(1).bury(each)
	r.enqueue(each)
	writer, err := waitlog.NewWriter(r.queue.Connection, names.Timers)
	must(t, err)
	defer writer.Close()
	due := time.Now().Add(time.Hour)
	setTimers := func(from int) {
		var writes errgroup.Group
		for n := from; n < each; n++ {
			job := wire.Copy{Job: r.letter(each+n, "mail").Job}
			timer := wait.Timer{Key: jobID(n), Due: due.Add(time.Duration(n) * time.Second), Record: job.Record("")}
			writes.Go(func() error { return writer.Write(t.Context(), timer) })
		}
		must(t, writes.Wait())
	}
	setTimers(0)

	seen, cut, compacted := map[JobState]map[string]int{}, int64(0), false
	for page := (Page{Limit: 50}); ; {
		jobs, next, err := r.Jobs(t.Context(), Filter{}, page)
		must(t, err)
		for _, job := range jobs {
			if seen[job.State] == nil {
				seen[job.State] = map[string]int{}
			}
			if seen[job.State][job.ID]++; seen[job.State][job.ID] > 1 {
				t.Errorf("job %s is listed twice as %s", job.ID, job.State)
			}
		}
		if page.Cursor = next; next == "" {
			break
		}
		cut += 5
		starts := kadm.Offsets{}
		starts.AddOffset(names.Queue, 0, min(12*cut, each), -1) // which overtakes the reader
		starts.AddOffset(names.DeadLetters, 0, cut, -1)
		deleted, err := kafka.Admin.DeleteRecords(t.Context(), starts)
		must(t, errors.Join(err, deleted.Error()))
		setTimers(len(seen[JobScheduled]))
		if len(seen[JobScheduled]) > 0 && !compacted {
			kafkatest.Eventually(t, "compaction has run", func() bool {
				if setTimers(each - 1); kafka.Fake != nil {
					kafka.Fake.Compact()
				}
				_, err := kafkalog.At(t.Context(), kafka.Client, wire.Position{Topic: names.Timers, Offset: each})
				return errors.Is(err, kafkalog.ErrGone)
			})
			compacted = true
		}
	}
	queued, scheduled, dead := len(seen[JobQueued]), len(seen[JobScheduled]), int64(len(seen[JobDead]))
	if queued < 50 || queued == each || scheduled != each || dead != each-cut || dead != r.stats().DeadLetters || len(seen) != 3 {
		t.Errorf("%d queued, %d scheduled and %d dead jobs are listed, after %d letters were deleted", queued, scheduled, dead, cut)
	}
}
