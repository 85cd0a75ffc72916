package shareqtest_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/shareqtest"
	"github.com/shareq-go/shareq/worker"
)

// drainError returns the text of a Drain that must run out of time.
func drainError(t *testing.T, broker *shareqtest.Broker, cfg worker.Config) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err := broker.Drain(ctx, cfg)
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("Drain = %v, want the deadline", err)
	}
	return err.Error()
}

func TestDrainNamesTheJobsLeftAndTheirLastErrors(t *testing.T) {
	for name, c := range map[string]struct {
		disableTimers   bool
		failing, hanged string
	}{
		"timers":    {false, ` more for attempt 2; its last error: "mailbox\nfull"`, `job "hangs" of kind "greet" is running`},
		"no timers": {true, `job "fails" of kind "greet" is queued or running; its last error: "mailbox\nfull"`, `job "hangs" of kind "greet" is queued or running`},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				broker := shareqtest.Start(t)
				for _, id := range []string{"fails", "hangs", "succeeds"} {
					_, err := greet.Enqueue(t.Context(), broker.Queue("mail"), "secret", shareq.ID(id), shareq.Key("one partition"))
					kafkatest.Must(t, err)
				}
				mux := shareq.NewMux()
				greet.Handle(mux, func(ctx context.Context, job shareq.Job[string]) error {
					switch job.ID {
					case "fails":
						return shareq.RetryAfter(errors.New("mailbox\nfull"), 4*time.Minute)
					case "hangs":
						<-ctx.Done()
					}
					return nil
				})
				cfg := broker.Config("mail")
				cfg.DisableTimers, cfg.Lease = c.disableTimers, 10*time.Second
				broker.Work(cfg, mux)

				text := drainError(t, broker, cfg)
				if !strings.Contains(text, c.failing) || !strings.Contains(text, c.hanged) || strings.Count(text, "\n\t") != 2 || strings.Contains(text, "secret") {
					t.Errorf("want the two jobs that are left and no payload, got:\n%s", text)
				}
			})
		})
	}
}

func TestDrainNamesTwentyJobsAtMost(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker := shareqtest.Start(t)
		_, err := greet.EnqueueMany(t.Context(), broker.Queue("mail"), make([]string, 50))
		kafkatest.Must(t, err)
		if text := drainError(t, broker, broker.Config("mail")); strings.Count(text, "\n\t") != 21 || !strings.Contains(text, "and 30 more") {
			t.Errorf("got:\n%s", text)
		}
	})
}
