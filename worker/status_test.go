package worker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

// trackedMux handles the jobs of stepTask as those of a task with a status.
func trackedMux(handle func(context.Context, stepJob) error) *shareq.Mux {
	mux := shareq.NewMux()
	shareq.NewTask[step](stepTask.Kind(), shareq.WithStatus(time.Hour)).Handle(mux, handle)
	return mux
}

func awaitJob(t *testing.T, in *inspect.Inspector, id string, want inspect.JobState) inspect.JobStatus {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), kafkatest.Patience)
	defer cancel()
	status, err := in.Await(ctx, id)
	for kafkalog.Retriable(err) && ctx.Err() == nil { // a busy broker can take longer to describe a group than a first look waits
		status, err = in.Await(ctx, id)
	}
	if err != nil || status.State != want {
		t.Fatalf("want a job that is %s, got %+v: %v", want, status, err)
	}
	return status
}

func awaitStatus(t *testing.T, in *inspect.Inspector, id, what string, holds func(inspect.JobStatus) bool) (status inspect.JobStatus) {
	t.Helper()
	var err error
	defer func() { t.Logf("%s: the last status is %+v: %v", what, status, err) }()
	kafkatest.Eventually(t, what, func() bool {
		status, err = in.Job(t.Context(), id)
		return err == nil && holds(status)
	})
	return status
}

func awaitState(t *testing.T, in *inspect.Inspector, id string, want inspect.JobState) inspect.JobStatus {
	t.Helper()
	return awaitStatus(t, in, id, "the job is "+string(want), func(s inspect.JobStatus) bool { return s.State == want })
}

func TestAStatusFollowsItsJob(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		in, id := r.readyInspector(), r.add("export", 1, shareq.After(time.Hour))[0]
		if s := awaitState(t, in, id, inspect.JobScheduled); s.Tracked || time.Until(s.Due) < 50*time.Minute {
			t.Errorf("before any worker: %+v", s)
		}
		gate, counting := make(chan struct{}), make(chan time.Duration, 1)
		r.start(trackedMux(func(ctx context.Context, job stepJob) error {
			switch job.Attempt {
			case 1:
				return errors.New("a quick retry")
			case 2:
				return shareq.RetryAfter(errors.New("<no luck>"), time.Hour)
			}
			began := time.Now()
			for done := range 100_000 {
				job.SetProgress(done+1, 200_000)
			}
			counting <- time.Since(began)
			return errors.Join(block(ctx, gate), job.SetResult(map[string]int64{"rows": 9007199254740993}))
		}))
		runNow := func() {
			result, err := in.RunNow(t.Context(), inspect.Filter{All: true}, inspect.ChangeOptions{})
			if err != nil || result.Done != 1 {
				t.Fatalf("%+v: %v", result, err)
			}
		}
		awaitStatus(t, in, id, "a worker has seen it", func(s inspect.JobStatus) bool { return s.Tracked && s.State == inspect.JobScheduled })
		runNow()
		awaitStatus(t, in, id, "it backs off", func(s inspect.JobStatus) bool { return s.State == inspect.JobRetrying && s.Error == "<no luck>" })
		runNow()
		awaitStatus(t, in, id, "it is half done", func(s inspect.JobStatus) bool {
			return s.State == inspect.JobRunning && s.Done == 100_000 && s.Total == 200_000
		})
		roll, err := in.Workers(t.Context())
		if err != nil || len(roll.Answered) != 1 || len(roll.Answered[0].Jobs) != 1 {
			t.Fatalf("the workers are %+v: %v", roll, err)
		}
		if job := roll.Answered[0].Jobs[0]; job.ID != id || job.Attempt != 3 || job.Done != 100_000 {
			t.Errorf("the running job is %+v", job)
		}

		time.AfterFunc(100*time.Millisecond, func() { close(gate) }) // most likely during the wait; either order must do
		status := awaitJob(t, in, id, inspect.JobSucceeded)
		var history strings.Builder
		for _, a := range status.Attempts {
			fmt.Fprintln(&history, a.Number, a.Outcome, a.Error, a.Worker == roll.Answered[0].Name, !a.EndedAt.Before(a.StartedAt))
		}
		if want := "1 failed a quick retry true true\n2 failed <no luck> true true\n3 succeeded  true true\n"; history.String() != want {
			t.Errorf("the attempts are:\n%s", &history)
		}
		if string(status.Result) != `{"rows":9007199254740993}` {
			t.Errorf("the result is %s", status.Result)
		}
		progress, took := 0, <-counting
		for _, record := range r.Records(r.names().Status) {
			if bytes.HasPrefix(record.Key, []byte("running ")) && bytes.Contains(record.Value, []byte(":200000")) {
				progress++
			}
		}
		if most := 2 + int(4*took.Seconds()); progress == 0 || progress > most { // the first, the last, and four a second
			t.Errorf("%d records have the progress of %v", progress, took)
		}
	})
}

func TestAwaitOfAJobThatHasEndedReturns(t *testing.T) {
	t.Parallel()
	for name, newMux := range map[string]func(func(context.Context, stepJob) error) *shareq.Mux{
		"tracked": trackedMux, "untracked": func(handle func(context.Context, stepJob) error) *shareq.Mux { return stepMux(handle) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 2)
			r.cfg.Retry.MaxAttempts = 2
			in := r.readyInspector()
			succeeded, rejected, exhausted := r.add("succeed", 1)[0], r.add("reject", 1)[0], r.add("fail", 1)[0]
			expired := r.add("succeed", 1, shareq.Deadline(time.Now().Add(500*time.Millisecond)))[0]
			cancelled, removed := r.add("succeed", 1)[0], r.add("succeed", 1, shareq.After(year))[0]
			kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{ID: cancelled}))
			awaitJob(t, in, cancelled, inspect.JobCancelled) // with no worker
			r.start(newMux(func(_ context.Context, job stepJob) error {
				return map[string]error{"reject": shareq.Permanent(errors.New("a bug")), "fail": errors.New("no luck")}[job.Args.Do]
			}))
			awaitStats(t, in, "there is a timer", func(s inspect.Stats) bool { return s.WaitingTimers > 0 })
			kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{ID: removed}))
			r.drain()

			ifTracked := func(state inspect.JobState) inspect.JobState {
				return map[string]inspect.JobState{"tracked": state, "untracked": inspect.JobUnknown}[name]
			}
			later := r.inspector()
			for id, want := range map[string]inspect.JobState{
				succeeded: ifTracked(inspect.JobSucceeded), cancelled: inspect.JobCancelled, removed: inspect.JobCancelled,
				"never enqueued": inspect.JobUnknown,
			} {
				awaitJob(t, later, id, want)
			}
			for id, want := range map[string]shareq.Reason{rejected: shareq.ReasonPermanent, exhausted: shareq.ReasonExhausted, expired: shareq.ReasonExpired} {
				if s := awaitJob(t, later, id, inspect.JobDead); s.Reason != want || s.Error == "" {
					t.Errorf("want the reason %s, got %+v", want, s)
				}
			}
		})
	}
}

func TestANewJobWithAnOldIDHidesTheOldStatus(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		in := r.readyInspector()
		enqueue := func(n int) {
			_, err := stepTask.Enqueue(t.Context(), r.queue, step{N: n}, shareq.ID("report"))
			kafkatest.Must(t, err)
		}
		replayed := false
		mux := trackedMux(func(_ context.Context, job stepJob) error {
			if job.Args.N == 2 && !replayed {
				return shareq.Permanent(errors.New("a bug"))
			}
			return job.SetResult(job.Args.N)
		})
		workUntil := func(want inspect.JobState, result string, attempts int) {
			t.Helper()
			if s, err := in.Job(t.Context(), " report\n"); err != nil || s.State != inspect.JobQueued {
				t.Fatalf("before a worker has seen it: %+v: %v", s, err)
			}
			w := r.start(mux)
			if s := awaitJob(t, in, "report", want); string(s.Result) != result || len(s.Attempts) != attempts {
				t.Errorf("want the result %q and %d attempts, got %+v", result, attempts, s)
			}
			w.stop()
		}
		enqueue(1)
		workUntil(inspect.JobSucceeded, "1", 1)
		enqueue(2)
		workUntil(inspect.JobDead, "", 1)
		replayed = true
		_, err := in.Replay(t.Context(), inspect.Filter{All: true}, inspect.ReplayOptions{})
		kafkatest.Must(t, err)
		workUntil(inspect.JobSucceeded, "2", 2) // a replay goes on with the same history
	})
}

func TestAJobIsNotAcknowledgedBeforeItsStatusIsWritten(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, kafkatest.StartFake(t), 1)
	in := r.readyInspector()
	fault := r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: r.names().Status, Err: kerr.TopicAuthorizationFailed, Count: -1})
	id := r.add("succeed", 1)[0]
	var runs journal
	w := r.start(trackedMux(runs.succeed))
	w.awaitMetric(3, "shareq_write_failures_total", "status")
	mustContain(t, askProbe(w.Readiness()), r.names().Status)
	if stats, err := in.Stats(t.Context()); err != nil || stats.Backlog != 1 {
		t.Errorf("the job has left the backlog: %+v: %v", stats, err)
	}
	fault.Remove()
	awaitJob(t, in, id, inspect.JobSucceeded)
	runs.want(t, []string{id}, 1)
}

func TestAResultThatCannotBeKeptIsAnError(t *testing.T) {
	const limit = 256 << 10
	withRig(t, 1, func(t *testing.T, r *rig) {
		in := r.readyInspector()
		problems := make(chan error, 2)
		largest := strings.Repeat("x", limit-len(`""`))
		mux := trackedMux(func(_ context.Context, job stepJob) error {
			err := job.SetResult(largest)
			problems <- job.SetResult(largest + "x")
			return err
		})
		plain := shareq.NewTask[int]("plain")
		plain.Handle(mux, func(_ context.Context, job shareq.Job[int]) error {
			problems <- job.SetResult(1)
			return nil
		})
		r.start(mux)
		if s := awaitJob(t, in, r.add("large", 1)[0], inspect.JobSucceeded); len(s.Result) != limit {
			t.Errorf("the result has %d bytes", len(s.Result))
		}
		mustContain(t, fmt.Sprint(<-problems), "over the limit of 262144")
		_, err := plain.Enqueue(t.Context(), r.queue, 1)
		kafkatest.Must(t, err)
		mustContain(t, fmt.Sprint(kafkatest.Receive(t, "the plain job", problems)), "WithStatus")
	})
}

func TestAStatusThatDoesNotFitItsTopicKeepsItsState(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.CreateTopic(r.names().Status, 1, "cleanup.policy=compact,delete", "max.message.bytes=2000")
		r.start(trackedMux(func(_ context.Context, job stepJob) error { return job.SetResult(randomPayloads(1, 10_000)[0]) }))
		if s := awaitJob(t, r.inspector(), r.add("large", 1)[0], inspect.JobSucceeded); s.Result != nil || !strings.Contains(s.Error, "max.message.bytes") {
			t.Errorf("the status is %+v", s)
		}
	})
}

func TestEachJobOfABulkHandlerHasItsOwnStatus(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		in, mux := r.readyInspector(), shareq.NewMux()
		shareq.NewTask[step](stepTask.Kind(), shareq.WithStatus(time.Hour)).HandleMany(mux, shareq.Bulk{Size: 5}, func(_ context.Context, jobs []stepJob) error {
			errs := make(shareq.JobErrors, len(jobs))
			for i, job := range jobs {
				errs[i] = job.SetResult(job.Args.N)
			}
			return errs
		})
		ids := r.add("bulk", 5)
		r.start(mux)
		for n, id := range ids {
			if s := awaitJob(t, in, id, inspect.JobSucceeded); string(s.Result) != fmt.Sprint(n) {
				t.Errorf("job %d has the result %s", n, s.Result)
			}
		}
	})
}

func TestAStatusNeedsTimers(t *testing.T) {
	_, err := worker.New(worker.Config{Brokers: []string{"127.0.0.1:1"}, Queue: "mail", DisableTimers: true}, trackedMux(nil))
	mustContain(t, fmt.Sprint(err), "DisableTimers", "WithStatus")
}

// progressRequests counts an inspector's questions about its groups, with which each look at a job begins.
type progressRequests struct{ atomic.Int64 }

func (p *progressRequests) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, _ kgo.BrokerE2E) {
	if kmsg.Key(key) == kmsg.DescribeShareGroupOffsets {
		p.Add(1)
	}
}

func TestAwaitWaitsOutTroubleWithKafka(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, kafkatest.StartFake(t), 1)
	other, id := r.readyInspector(), r.add("succeed", 1)[0]
	var asked progressRequests
	in, err := inspect.New(inspect.Config{Brokers: r.Brokers, Queue: r.cfg.Queue, KafkaOptions: []kgo.Opt{kgo.WithHooks(&asked)}})
	kafkatest.Must(t, err)
	defer in.Close()
	awaitState(t, in, id, inspect.JobQueued)
	perLook, ended := asked.Load(), make(chan error, 1)
	go func() {
		_, err := in.Await(t.Context(), id)
		ended <- err
	}()
	kafkatest.Eventually(t, "the second look has begun", func() bool { return asked.Load() > 2*perLook })
	fault := r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Topic: r.names().Status, Err: kerr.KafkaStorageError, Count: -1})
	kafkatest.Eventually(t, "a look has met the trouble", func() bool { return fault.Hits() > 0 })
	if _, err := other.Job(t.Context(), id); !errors.Is(err, kerr.KafkaStorageError) { // which gives up after that look has
		t.Fatalf("got %v", err)
	}
	fault.Remove()
	r.start(trackedMux(func(context.Context, stepJob) error { return nil }))
	kafkatest.Must(t, kafkatest.Receive(t, "the job's end", ended))
}

func jobsIn(t *testing.T, in *inspect.Inspector, states ...inspect.JobState) []inspect.JobStatus {
	t.Helper()
	jobs, _, err := in.Jobs(t.Context(), inspect.Filter{States: states}, inspect.Page{})
	kafkatest.Must(t, err)
	return jobs
}
