package inspect

import (
	"context"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/timer"
	"github.com/shareq-go/shareq/internal/wire"
)

func (r *rig) setTimer(n int, in time.Duration, lease bool, verdict string) {
	r.t.Helper()
	writer, err := timer.NewWriter(r.connection, r.names.Timers)
	must(r.t, err)
	defer writer.Close()
	job := wire.Copy{Job: r.letter(n, rawTask.Kind()).Job, Attempts: 2, Verdict: verdict}
	job.Due = time.Now().Add(in)
	must(r.t, writer.Set(r.t.Context(), timer.Timer{Key: timer.NewKey(), Due: job.Due, Lease: lease, Record: job.Record(r.names.Retry)}))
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
