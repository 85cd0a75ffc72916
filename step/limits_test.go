package step_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/step"
)

var costly = shareq.NewTask[string]("costly", shareq.WithSteps(time.Hour),
	shareq.WithRate[string]("tokens", nil, 100, time.Second), shareq.WithCost("tokens", func(string) int { return 20 }))

func TestAJobThatDiesAsASignalWakesItKeepsTheSignal(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		costly.Handle(r.mux, func(ctx context.Context, _ job) error {
			carrier, err := shipped.Wait(ctx, "shipping", time.Hour)
			if err == nil {
				r.note(carrier)
			}
			return err
		})
		r.start()
		r.send(costly.Spec("", shareq.ID("a")))
		r.awaitWait("a", "shipping")
		kafkatest.Must(t, r.in.SetLimit(t.Context(), "tokens", "", 10))
		r.send(shipped.To("a", "DHL"))
		r.awaitEnd("a", inspect.JobDead)
		kafkatest.Must(t, r.in.ClearLimit(t.Context(), "tokens", ""))
		kafkatest.Must(t, r.replay(inspect.ReplayOptions{}))
		r.awaitEnd("a", inspect.JobSucceeded)
		r.want("DHL")
	})
}

func TestAThrottleCountsThoughAnotherStepHasFailedFirst(t *testing.T) {
	const retryAfter = 3 * time.Second
	withRig(t, func(_ *testing.T, r *rig) {
		opens := sync.OnceValue(func() time.Time { return time.Now().Add(retryAfter) })
		costly.Handle(r.mux, func(ctx context.Context, _ job) error {
			left := time.Until(opens())
			if left <= 0 {
				return nil
			}
			var beside errgroup.Group
			calls, hasFailed := make(chan struct{}), make(chan struct{})
			beside.Go(func() error {
				defer close(hasFailed)
				<-calls
				return step.Run(ctx, "other", func(context.Context) error { return errors.New("no") })
			})
			err := step.Run(ctx, "call", func(context.Context) error {
				r.note("refused")
				close(calls)
				<-hasFailed
				return shareq.Throttle("tokens", left)
			})
			return errors.Join(err, beside.Wait())
		})
		r.start()
		r.send(costly.Spec("", shareq.ID("a")))
		r.awaitEnd("a", inspect.JobSucceeded)
		r.want("refused")
	})
}
