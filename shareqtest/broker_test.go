package shareqtest_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/shareqtest"
)

func TestMain(m *testing.M) {
	kafkatest.TuneTests()
	goleak.VerifyTestMain(m)
}

var greet = shareq.NewTask[string]("greet")

func TestDrainAndDeadLetters(t *testing.T) {
	broker := shareqtest.Start(t)
	_, err := greet.EnqueueMany(t.Context(), broker.Queue("mail"), []string{"good", "bad"})
	kafkatest.Must(t, err)
	mux := shareq.NewMux()
	greet.Handle(mux, func(_ context.Context, job shareq.Job[string]) error {
		if job.Args == "bad" {
			return shareq.Permanent(errors.New("no such person"))
		}
		return nil
	})
	cfg := broker.Config("mail")
	broker.Work(cfg, mux)
	kafkatest.Must(t, broker.Drain(t.Context(), cfg))

	letters := broker.DeadLetters(cfg)
	if len(letters) != 1 || string(letters[0].Value) != `"bad"` || letters[0].Error != "no such person" {
		t.Errorf("letters = %+v, want the bad one", letters)
	}
}

func TestDrainSaysWhatIsLeft(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker := shareqtest.Start(t)
		_, err := greet.Enqueue(t.Context(), broker.Queue("mail"), "later", shareq.After(time.Hour))
		kafkatest.Must(t, err)
		mux := shareq.NewMux()
		greet.Handle(mux, func(context.Context, shareq.Job[string]) error { return nil })
		cfg := broker.Config("mail")
		broker.Work(cfg, mux)

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := broker.Drain(ctx, cfg); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "1 jobs are waiting") {
			t.Errorf("Drain = %v, want the deadline and the waiting job", err)
		}
	})
}

func TestAnHoursBackoffInSynctest(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker := shareqtest.Start(t)
		_, err := greet.Enqueue(t.Context(), broker.Queue("mail"), "hello")
		kafkatest.Must(t, err)
		starts := make(chan time.Time, 2)
		mux := shareq.NewMux()
		greet.Handle(mux, func(_ context.Context, job shareq.Job[string]) error {
			if starts <- time.Now(); job.Attempt == 1 {
				return shareq.RetryAfter(errors.New("busy"), time.Hour)
			}
			return nil
		})
		cfg := broker.Config("mail")
		broker.Work(cfg, mux)
		kafkatest.Must(t, broker.Drain(t.Context(), cfg))

		first, second := <-starts, <-starts
		if waited := second.Sub(first); waited < time.Hour || waited > time.Hour+time.Second {
			t.Errorf("waited %v between the attempts, want an hour", waited)
		}
	})
}
