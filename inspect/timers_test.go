package inspect

import (
	"context"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
	"github.com/shareq-go/shareq/internal/wire"
)

func (r *rig) setTimer(n int, in time.Duration, lease bool, verdict string) {
	r.t.Helper()
	writer, err := waitlog.NewWriter(r.queue.Connection, r.queue.Names.Timers)
	must(r.t, err)
	defer writer.Close()
	job := wire.Copy{Job: r.letter(n, rawTask.Kind()).Job, Attempts: 2, Error: "no luck", Verdict: verdict}
	job.Due = time.Now().Add(in)
	must(r.t, writer.Write(r.t.Context(), wait.Timer{Key: wait.NewKey(), Due: job.Due, Lease: lease, Record: job.Record(r.queue.Names.Retry)}))
}

// timerStates returns the state of each job that is a timer.
func (r *rig) timerStates(filter Filter) map[string]JobState {
	r.t.Helper()
	states := map[string]JobState{}
	for _, job := range r.list(filter) {
		if job.Position.Topic == r.queue.Names.Timers {
			states[job.ID] = job.State
		}
	}
	return states
}

func TestOnlyJobsThatWaitForTheirTimeAreRunNow(t *testing.T) {
	r := readyRig(t)
	r.setTimer(0, time.Hour, false, "")
	r.setTimer(1, time.Hour, true, "")
	r.setTimer(2, time.Hour, false, string(shareq.ReasonPermanent))
	r.setTimer(3, -time.Hour, false, "")
	r.setTimer(4, day, false, "")
	if got := r.stats(); got.WaitingTimers != 3 || got.RetryingTimers != 2 || got.DueTimers != 1 || got.Leases != 1 {
		t.Errorf("the stats are %+v", got)
	}
	r.enqueue(1, shareq.After(time.Hour)) // which no worker has fetched
	soon := Filter{Until: time.Now().Add(2 * time.Hour)}

	result, err := r.RunNow(t.Context(), soon, ChangeOptions{DryRun: true})
	wantResult(t, result, err, ChangeResult{Matched: 2, Skipped: 1})
	result, err = r.RunNow(t.Context(), soon, ChangeOptions{Confirm: func(int) bool {
		r.setTimer(5, time.Hour, false, "") // nobody has confirmed this one
		return true
	}})
	wantResult(t, result, err, ChangeResult{Matched: 2, Done: 1, Skipped: 1})

	want := map[string]JobState{"job-0": JobQueued, "job-1": JobRunning, "job-2": JobDead, "job-3": JobQueued, "job-4": JobRetrying, "job-5": JobRetrying}
	if diff := cmp.Diff(want, r.timerStates(Filter{})); diff != "" {
		t.Errorf("timers (-want +got):\n%s", diff)
	}
	_, err = r.RunNow(t.Context(), Filter{States: []JobState{JobPaused}}, ChangeOptions{})
	wantError(t, err, "cannot be run now")
}

func TestRunNowKeepsTheAttempts(t *testing.T) {
	r := readyRig(t)
	r.setTimer(0, day, false, "")
	result, err := r.RunNow(t.Context(), Filter{IDs: []string{"job-0"}}, ChangeOptions{})
	wantResult(t, result, err, ChangeResult{Matched: 1, Done: 1})

	attempts := make(chan int, 9)
	r.work(func(_ context.Context, job shareq.Job[[]byte]) error { attempts <- job.Attempt; return nil })
	if attempt := kafkatest.Receive(t, "the job", attempts); attempt != 3 {
		t.Errorf("it ran as attempt %d", attempt)
	}
}

func TestTimerOfALaterReleaseWaitsAndIsNotRewritten(t *testing.T) {
	r := readyRig(t)
	writer, err := waitlog.NewWriter(r.queue.Connection, r.queue.Names.Timers)
	must(t, err)
	defer writer.Close()
	job := wire.Copy{Job: r.letter(0, rawTask.Kind()).Job}
	record := job.Record(r.queue.Names.Retry)
	record.Headers[len(job.Headers)].Value = []byte("3") // the marker
	must(t, writer.Write(t.Context(), wait.Timer{Key: wait.NewKey(), Due: time.Now().Add(time.Hour), Record: record}))

	result, err := r.RunNow(t.Context(), Filter{All: true}, ChangeOptions{})
	wantResult(t, result, err, ChangeResult{Matched: 1, Skipped: 1})
	if states, writes := r.timerStates(Filter{}), len(r.kafka.Records(r.queue.Names.Timers)); states["job-0"] != JobScheduled || writes != 1 {
		t.Errorf("the states are %v after %d writes", states, writes)
	}
}

func TestTimersAreChangedWhereTheyAreAfterPartitionsWereAdded(t *testing.T) {
	r := readyRig(t)
	const n = 10
	for i := range n {
		r.setTimer(i, time.Hour, false, "")
		r.setTimer(n+i, day, false, "")
	}
	_, err := r.kafka.Admin.UpdatePartitions(t.Context(), 7, r.queue.Names.Timers)
	must(t, err)
	kafkatest.Eventually(t, "the new partitions answer", func() bool {
		spans, err := kafkalog.Spans(t.Context(), r.kafka.NewClient(), r.queue.Names.Timers)
		return err == nil && len(spans) == 7
	})

	result, err := r.RunNow(t.Context(), Filter{Until: time.Now().Add(2 * time.Hour)}, ChangeOptions{})
	wantResult(t, result, err, ChangeResult{Matched: n, Done: n})
	result, err = r.RunNow(t.Context(), Filter{All: true}, ChangeOptions{})
	wantResult(t, result, err, ChangeResult{Matched: n, Done: n})
	if counts, err := waitlog.Count(t.Context(), r.kafka.NewClient(), r.queue.Names.Timers, wait.Timers); err != nil || counts != (wait.Counts{Due: 2 * n}) {
		t.Errorf("the topic has %+v, %v", counts, err)
	}
}
