package step_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/middleware"
	"github.com/shareq-go/shareq/step"
)

func TestAStepThatSwallowsAWaitInsideItIsNotRecorded(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.deploy(func(ctx context.Context, j job) error {
			value, err := step.Do(ctx, "outer", func(ctx context.Context) (string, error) {
				value, err := shipped.Wait(ctx, "inner", time.Hour)
				if err != nil && j.ID == "fails" {
					return "", shareq.Permanent(errors.New("refused"))
				}
				return value, nil
			})
			return errors.Join(err, j.SetResult(value))
		})
		r.start()
		for _, id := range []string{"succeeds", "fails"} {
			r.send(order(id))
			mustEqual(t, describe(r.awaitWait(id, "inner")), "inner waiting")
			r.send(shipped.To(id, "parcel"))
			mustEqual(t, string(r.awaitEnd(id, inspect.JobSucceeded).Result), `"parcel"`)
		}
	})
}

func TestAHandlerThatPanicsOverASwallowedWaitStillWaits(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.deploy(func(ctx context.Context, j job) error {
			results, _ := step.Call[string](ctx, "c", plain.Spec("child"))
			return j.SetResult(results[0])
		})
		plain.Handle(r.mux, func(_ context.Context, j job) error { return j.SetResult(j.Args) })
		r.start()
		r.send(order("a"))
		mustEqual(t, string(r.awaitEnd("a", inspect.JobSucceeded).Result), `"child"`)
	})
}

func TestACallThatAFailureHasCutOffNeverStarts(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.deploy(func(ctx context.Context, _ job) error {
			isFirstRun, called := r.count("refund") == 0, make(chan struct{})
			both, groupCtx := errgroup.WithContext(ctx)
			both.Go(func() error {
				if !isFirstRun {
					<-called
				}
				return step.Run(groupCtx, "charge", func(context.Context) error { return shareq.Permanent(errors.New("declined")) })
			})
			both.Go(func() error {
				defer close(called)
				if isFirstRun {
					<-groupCtx.Done()
				}
				_, err := step.Call[string](groupCtx, "ship", plain.Spec(""))
				return err
			})
			return errors.Join(both.Wait(), r.run(ctx, "refund"), step.Sleep(ctx, "again", time.Millisecond))
		})
		plain.Handle(r.mux, func(context.Context, job) error {
			r.note("shipped")
			return nil
		})
		r.start()
		r.send(order("a"))
		mustEqual(t, describe(r.awaitEnd("a", inspect.JobDead)), "charge failed, ship failed, refund succeeded, again succeeded")
		r.want("refund")
	})
}

func TestAStepThatTimesOutOnItsLastAttemptIsCompensated(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.cfg.Retry.MaxAttempts = 1
		r.deploy(func(ctx context.Context, _ job) error {
			late := func(err error) func(context.Context) error {
				return func(ctx context.Context) error {
					<-ctx.Done()
					return err
				}
			}
			_ = step.Run(ctx, "charge", late(nil))
			if err := step.Run(ctx, "ship", late(context.DeadlineExceeded)); err != nil {
				return r.run(ctx, "refund")
			}
			return nil
		})
		r.mux.Use(middleware.Timeout(200 * time.Millisecond))
		r.start()
		r.send(order("a"))
		mustEqual(t, describe(r.awaitEnd("a", inspect.JobSucceeded)), "charge succeeded, ship failed, refund succeeded")
	})
}

type explosive struct{}

func (explosive) MarshalJSON() ([]byte, error) { panic("boom") }

func TestAResultThatPanicsOnItsOwnGoroutineFailsTheAttempt(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.deploy(func(ctx context.Context, _ job) error {
			var alone errgroup.Group
			alone.Go(func() error {
				_, err := step.Do(ctx, "make", func(context.Context) (explosive, error) { return explosive{}, nil })
				return err
			})
			return alone.Wait()
		})
		r.start()
		r.send(order("a"))
		mustContain(t, r.awaitEnd("a", inspect.JobDead).Error, `step "make": panic: boom`)
	})
}
