package shareqtest_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/shareqtest"
)

func TestABatchOfDaysTakesAMomentAndIsForgottenAfterAWeek(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker, began := shareqtest.Start(t), time.Now()
		chain := greet.Spec("a", shareq.After(day)).Then(greet.Spec("b", shareq.After(day)))
		_, err := broker.Queue("mail").SendBatch(t.Context(), "batch", slices.Values([]shareq.Spec{chain}), greet.Spec("report"))
		kafkatest.Must(t, err)
		if jobs := shareqtest.Enqueued(broker, "mail", greet); len(jobs) != 2 || jobs[0].Batch.ID != "batch" {
			t.Errorf("the jobs are %+v", jobs)
		}
		mux, starts := shareq.NewMux(), make(chan time.Time, 10)
		greet.Handle(mux, func(context.Context, shareq.Job[string]) error {
			starts <- time.Now()
			return nil
		})
		cfg := broker.Config("mail")
		broker.Work(cfg, mux)
		kafkatest.Must(t, broker.Drain(t.Context(), cfg))
		checkStarts(t, starts, began.Add(day), began.Add(2*day), began.Add(2*day))

		time.Sleep(6 * day)
		in := broker.Inspector(cfg)
		if s, err := in.Batch(t.Context(), "batch"); err != nil || s.State != inspect.BatchDone || s.Succeeded != 1 {
			t.Errorf("after six days the batch is %+v: %v", s, err)
		}
		in.Close() // or it would follow the orders through every second of those days
		time.Sleep(2 * day)
		if s, err := broker.Inspector(cfg).Batch(t.Context(), "batch"); !errors.Is(err, inspect.ErrUnknownBatch) {
			t.Errorf("after eight days the batch is %+v: %v", s, err)
		}
	})
}

func TestABatchWithoutItsCallbackIsShownAsAbandoned(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker := shareqtest.Start(t)
		member, _, err := greet.Record(t.Context(), broker.Queue("mail"), "a") // of a sender that died before the callback
		kafkatest.Must(t, err)
		member.Headers = append(member.Headers, (&wire.BatchRole{Batch: wire.Batch{ID: "batch"}}).MemberHeaders()...)
		kafkatest.Must(t, broker.Client().ProduceSync(t.Context(), member).FirstErr())
		mux := shareq.NewMux()
		greet.Handle(mux, func(context.Context, shareq.Job[string]) error { return nil })
		cfg := broker.Config("mail")
		broker.Work(cfg, mux)
		in := broker.Inspector(cfg)
		for _, want := range []inspect.BatchState{inspect.BatchOpen, inspect.BatchAbandoned} {
			time.Sleep(6 * time.Minute)
			if s, err := in.Batch(t.Context(), "batch"); err != nil || s.State != want {
				t.Errorf("the batch is %+v, want it %s: %v", s, want, err)
			}
		}
		findings, err := in.Diagnose(t.Context())
		if !slices.ContainsFunc(findings, func(f inspect.Finding) bool { return f.Subject == "batches" && f.Severity == inspect.SeverityWarning }) {
			t.Errorf("the findings are %+v: %v", findings, err)
		}
	})
}
