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
	writer, err := waitlog.NewWriter(r.connection, r.names.Timers)
	must(r.t, err)
	defer writer.Close()
	job := wire.Copy{Job: r.letter(n, rawTask.Kind()).Job, Attempts: 2, Error: "no luck", Verdict: verdict}
	job.Due = time.Now().Add(in)
	must(r.t, writer.Write(r.t.Context(), wait.Timer{Key: wait.NewKey(), Due: job.Due, Lease: lease, Record: job.Record(r.names.Retry)}))
}

func (r *rig) timerStates(filter Filter) map[string]TimerState {
	r.t.Helper()
	states := map[string]TimerState{}
	for t, err := range r.Timers(r.t.Context(), filter) {
		must(r.t, err)
		states[t.ID] = t.State
	}
	return states
}

func TestOnlyWaitingTimersAreChanged(t *testing.T) {
	r := readyRig(t)
	r.setTimer(0, time.Hour, false, "")
	r.setTimer(1, time.Hour, true, "")
	r.setTimer(2, time.Hour, false, string(shareq.ReasonPermanent))
	r.setTimer(3, -time.Hour, false, "")
	r.setTimer(4, day, false, "")
	if got := r.stats(); got.WaitingTimers != 3 || got.DueTimers != 1 || got.Leases != 1 {
		t.Errorf("the stats are %+v", got)
	}
	soon := Filter{Until: time.Now().Add(2 * time.Hour)}

	result, err := r.CancelTimers(t.Context(), soon, ChangeOptions{DryRun: true})
	wantResult(t, result, err, ChangeResult{Matched: 4, Skipped: 3})
	result, err = r.CancelTimers(t.Context(), soon, ChangeOptions{Confirm: func(int) bool {
		r.setTimer(5, time.Hour, false, "") // nobody has confirmed this one
		return true
	}})
	wantResult(t, result, err, ChangeResult{Matched: 4, Done: 1, Skipped: 3})
	result, err = r.RunTimersNow(t.Context(), soon, ChangeOptions{})
	wantResult(t, result, err, ChangeResult{Matched: 4, Done: 1, Skipped: 3})

	want := map[string]TimerState{"job-1": TimerRunning, "job-2": TimerDead, "job-3": TimerDue, "job-4": TimerWaiting, "job-5": TimerDue}
	if diff := cmp.Diff(want, r.timerStates(Filter{})); diff != "" {
		t.Errorf("timers (-want +got):\n%s", diff)
	}
}

func TestRunNowKeepsTheAttempts(t *testing.T) {
	r := readyRig(t)
	r.setTimer(0, day, false, "")
	result, err := r.RunTimersNow(t.Context(), Filter{IDs: []string{"job-0"}}, ChangeOptions{})
	wantResult(t, result, err, ChangeResult{Matched: 1, Done: 1})

	attempts := make(chan int, 9)
	r.work(func(_ context.Context, job shareq.Job[[]byte]) error { attempts <- job.Attempt; return nil })
	if attempt := kafkatest.Receive(t, "the job", attempts); attempt != 3 {
		t.Errorf("it ran as attempt %d", attempt)
	}
}

func TestTimerOfALaterReleaseWaitsAndIsNotRewritten(t *testing.T) {
	r := readyRig(t)
	writer, err := waitlog.NewWriter(r.connection, r.names.Timers)
	must(t, err)
	defer writer.Close()
	job := wire.Copy{Job: r.letter(0, rawTask.Kind()).Job}
	record := job.Record(r.names.Retry)
	record.Headers[len(job.Headers)].Value = []byte("2") // the marker
	must(t, writer.Write(t.Context(), wait.Timer{Key: wait.NewKey(), Due: time.Now().Add(time.Hour), Record: record}))

	result, err := r.RunTimersNow(t.Context(), Filter{All: true}, ChangeOptions{})
	wantResult(t, result, err, ChangeResult{Matched: 1, Skipped: 1})
	if states, writes := r.timerStates(Filter{}), len(r.kafka.Records(r.names.Timers)); states["job-0"] != TimerWaiting || writes != 1 {
		t.Errorf("the states are %v after %d writes", states, writes)
	}
	result, err = r.CancelTimers(t.Context(), Filter{All: true}, ChangeOptions{})
	wantResult(t, result, err, ChangeResult{Matched: 1, Done: 1})
}

func TestTimersAreChangedWhereTheyAreAfterPartitionsWereAdded(t *testing.T) {
	r := readyRig(t)
	const n = 10
	for i := range n {
		r.setTimer(i, time.Hour, false, "")
		r.setTimer(n+i, day, false, "")
	}
	_, err := r.kafka.Admin.UpdatePartitions(t.Context(), 7, r.names.Timers)
	must(t, err)
	kafkatest.Eventually(t, "the new partitions answer", func() bool {
		spans, err := kafkalog.Spans(t.Context(), r.kafka.NewClient(), r.names.Timers)
		return err == nil && len(spans) == 7
	})

	result, err := r.CancelTimers(t.Context(), Filter{Until: time.Now().Add(2 * time.Hour)}, ChangeOptions{})
	wantResult(t, result, err, ChangeResult{Matched: n, Done: n})
	result, err = r.RunTimersNow(t.Context(), Filter{All: true}, ChangeOptions{})
	wantResult(t, result, err, ChangeResult{Matched: n, Done: n})
	if counts, err := waitlog.Count(t.Context(), r.kafka.NewClient(), r.names.Timers, wait.Timers); err != nil || counts != (wait.Counts{Due: 2 * n}) {
		t.Errorf("the topic has %+v, %v", counts, err)
	}
}
