package seal_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/step"
)

func TestAScheduleInCodeWaitsForItsKeyAndStopsNothingElse(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		ticks := make(chan string, 999)
		tracked.Handle(r.mux, func(_ context.Context, j job) error {
			if j.ID != "plain" {
				ticks <- j.Args
			}
			return nil
		})
		must(t, tracked.Schedule(r.mux, "often", shareq.Every(time.Second), "tick"))
		_, err := r.newQueue().Send(t.Context(), of(tracked, "plain", "acme"))
		must(t, err)
		r.store.isDown.Store(true)
		r.start()
		r.await("plain", inspect.JobSucceeded)
		kafkatest.Eventually(t, "the schedule has missed its key", func() bool { return r.keyWaits() > 1 })
		r.store.isDown.Store(false)
		if args := kafkatest.Receive(t, "a tick", ticks); args != "tick" {
			t.Errorf("the tick has %q", args)
		}
		kafkatest.Eventually(t, "the schedule shows its job", func() bool {
			schedule, _ := r.in.Schedule(t.Context(), "often")
			return schedule.Sealed && string(schedule.Value) == `"tick"`
		})
	})
}

func TestAChildOfAnErasedTenantIsCancelledAndTheOthersRun(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		tracked.Handle(r.mux, func(_ context.Context, j job) error { return j.SetResult(j.Tenant()) })
		flow.Handle(r.mux, func(ctx context.Context, j job) error {
			erased := tracked.Spec("", shareq.Tenant("acme"))
			var outcomes []string
			for i, children := range [][]shareq.Spec{{erased, tracked.Spec("")}, {erased}} {
				results, err := step.Call[string](ctx, fmt.Sprint(i), children...)
				failed, hasFailed := errors.AsType[*step.Error](err)
				if !hasFailed {
					return err
				}
				outcomes = append(outcomes, fmt.Sprint(results, len(failed.Children), strings.Contains(failed.Message, "is cancelled: its tenant's keys are erased")))
			}
			return j.SetResult(outcomes)
		})
		must(t, r.dir.Erase("acme"))
		r.send(of(flow, "parent", "zeta"))
		r.start()
		if done := r.await("parent", inspect.JobSucceeded); string(done.Result) != `["[ zeta] 1 true","[] 1 true"]` {
			t.Errorf("the parent has %s", done.Result)
		}
	})
}

func TestAJobThatWaitsForItsKeyUsesNoRate(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		task := shareq.NewTask[string]("daily", shareq.WithStatus(time.Hour), shareq.WithRate[string]("daily", nil, 1, 24*time.Hour))
		task.Handle(r.mux, r.note)
		r.send(of(task, "sealed", "acme"))
		r.store.isDown.Store(true)
		r.start()
		kafkatest.Eventually(t, "it has missed its key", func() bool { return r.keyWaits() > 0 })
		r.store.isDown.Store(false)
		r.await("sealed", inspect.JobSucceeded)
	})
}

func TestABulkHandlersErrorForAllStaysWithItsTenant(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		gathered.HandleMany(r.mux, shareq.Bulk{Size: 3, Wait: 4 * time.Second}, func(_ context.Context, jobs []job) error {
			own, quoted := make(shareq.JobErrors, len(jobs)), ""
			for i, j := range jobs {
				own[i], quoted = errors.New("own-"+j.ID), quoted+" quoted-"+j.Args
			}
			if strings.Contains(quoted, "panics") {
				panic(quoted)
			}
			return errors.Join(own, shareq.Permanent(errors.New(quoted)))
		})
		r.cfg.Retry.MaxAttempts = 1
		r.start()
		for _, prefix := range []string{"fails", "panics"} {
			_, err := r.newQueue().Send(t.Context(), of(gathered, prefix+"-plain", "acme"))
			must(t, err)
			r.send(of(gathered, prefix+"-acme", "acme"), of(gathered, prefix+"-zeta", "zeta"))
			for _, id := range []string{prefix + "-plain", prefix + "-acme", prefix + "-zeta"} {
				dead := r.await(id, inspect.JobDead)
				keepsItsOwn := prefix == "panics" || (strings.Contains(dead.Error, "own-"+id) && dead.Reason == shareq.ReasonPermanent)
				if others := strings.ReplaceAll(dead.Error, "quoted-"+id, ""); strings.Contains(others, "quoted-") || !keepsItsOwn {
					t.Errorf("job %s has died of %s: %.200q", id, dead.Reason, dead.Error)
				}
			}
		}
		r.send(of(gathered, "a", "acme"), of(gathered, "b", "acme"), of(gathered, "c", "acme"))
		if dead := r.await("a", inspect.JobDead); !strings.Contains(dead.Error, "quoted-a") {
			t.Errorf("among its tenant's jobs alone, a job has died of %q", dead.Error)
		}
	})
}

func TestAnInspectorKeepsTheKeyThatSealsItsSignals(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		in := r.inspector(r.store)
		for range 3 {
			must(t, in.Signal(t.Context(), "ada", "approved", []byte(`"yes"`)))
		}
		if calls := r.store.calls.Load(); calls != 1 {
			t.Errorf("it has asked for the key %d times", calls)
		}
	})
}
