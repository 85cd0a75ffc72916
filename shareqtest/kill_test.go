package shareqtest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/shareqtest"
	"github.com/shareq-go/shareq/step"
)

var (
	fulfil  = shareq.NewTask[string]("fulfil", shareq.WithSteps(time.Hour))
	shipped = step.NewSignal[string]("shipped")
)

// shop charges an order, waits three days for its shipment, and else refunds it.
type shop struct {
	mu   sync.Mutex
	done map[string][]string // by order
	keys map[string]bool
}

func (s *shop) run(ctx context.Context, order, name string) error {
	return step.Run(ctx, name, func(ctx context.Context) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.done[order], s.keys[step.Key(ctx)] = append(s.done[order], name), true
		return nil
	})
}

func (s *shop) handle(ctx context.Context, job shareq.Job[string]) error {
	_ = s.run(ctx, job.ID, "charge")
	if _, err := shipped.Wait(ctx, "shipping", 72*time.Hour); errors.Is(err, step.ErrTimeout) {
		return s.run(ctx, job.ID, "refund")
	}
	return s.run(ctx, job.ID, "thank")
}

func TestAJobWithStepsOutlivesThreeDaysAndACrashAtEachStep(t *testing.T) {
	for name, c := range map[string]struct {
		points []shareqtest.CrashPoint
		times  int
	}{
		"no crash": {nil, 1},
		"after":    {[]shareqtest.CrashPoint{shareqtest.AfterStep}, 1},
		"both":     {[]shareqtest.CrashPoint{shareqtest.AfterStep, shareqtest.BeforeRecord}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				broker, s, mux := shareqtest.Start(t), &shop{done: map[string][]string{}, keys: map[string]bool{}}, shareq.NewMux()
				fulfil.Handle(mux, s.handle)
				cfg, began := broker.Config("orders"), time.Now()
				broker.CrashAt(c.points...)
				broker.Work(cfg, mux)
				for _, specs := range [][]shareq.Spec{{fulfil.Spec("", shareq.ID("lost"))}, {fulfil.Spec("", shareq.ID("sent")), shipped.To("sent", "")}} {
					_, err := broker.Queue("orders").Send(t.Context(), specs...)
					kafkatest.Must(t, err)
					kafkatest.Must(t, broker.Drain(t.Context(), cfg))
				}
				each := func(name string) []string { return slices.Repeat([]string{name}, c.times) }
				want := map[string][]string{"lost": slices.Concat(each("charge"), each("refund")), "sent": slices.Concat(each("charge"), each("thank"))}
				if took := time.Since(began); fmt.Sprint(s.done) != fmt.Sprint(want) || len(s.keys) != 4 || took < 72*time.Hour || took > 73*time.Hour {
					t.Errorf("after %v it did %v with %d keys, want %v", took, s.done, len(s.keys), want)
				}
			})
		})
	}
}

func TestCrashesAtStepsMakeNoDeadLetterOfManyJobs(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker, s, mux := shareqtest.Start(t), &shop{done: map[string][]string{}, keys: map[string]bool{}}, shareq.NewMux()
		fulfil.Handle(mux, func(ctx context.Context, job shareq.Job[string]) error {
			return errors.Join(s.run(ctx, job.ID, "charge"), s.run(ctx, job.ID, "thank"))
		})
		cfg := broker.Config("orders")
		broker.CrashAt(shareqtest.AfterStep, shareqtest.BeforeRecord)
		_, err := fulfil.EnqueueMany(t.Context(), broker.Queue("orders"), make([]string, 5))
		kafkatest.Must(t, err)
		broker.Work(cfg, mux)
		kafkatest.Must(t, broker.Drain(t.Context(), cfg))
		if letters := broker.DeadLetters(cfg); len(letters) > 0 || len(s.keys) != 10 {
			t.Errorf("%d steps have run, and the letters are %+v", len(s.keys), letters)
		}
	})
}

func TestAKilledWorkersJobRunsAgain(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker, mux := shareqtest.Start(t), shareq.NewMux()
		runs := make(chan string, 3)
		greet.Handle(mux, func(context.Context, shareq.Job[string]) error {
			if runs <- "run"; len(runs) == 1 {
				broker.Kill()
			}
			return nil
		})
		cfg := broker.Config("mail")
		_, err := greet.Enqueue(t.Context(), broker.Queue("mail"), "")
		kafkatest.Must(t, err)
		broker.Work(cfg, mux)
		kafkatest.Must(t, broker.Drain(t.Context(), cfg))
		if len(runs) != 2 {
			t.Errorf("it ran %d times, though its first success reached no broker", len(runs))
		}
	})
}

func TestDrainNamesAJobThatWaitsForASignal(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker, s, mux := shareqtest.Start(t), &shop{done: map[string][]string{}, keys: map[string]bool{}}, shareq.NewMux()
		fulfil.Handle(mux, s.handle)
		cfg := broker.Config("orders")
		_, err := fulfil.Enqueue(t.Context(), broker.Queue("orders"), "", shareq.ID("order-17"))
		kafkatest.Must(t, err)
		broker.Work(cfg, mux)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := broker.Drain(ctx, cfg); err == nil || !strings.Contains(err.Error(), "order-17") || !strings.Contains(err.Error(), "shipping") {
			t.Errorf("Drain = %v", err)
		}
	})
}
