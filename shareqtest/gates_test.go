package shareqtest_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/shareqtest"
	"github.com/shareq-go/shareq/worker"
)

// ruledStarts returns a mux whose greet task has a rule, and reports each start.
func ruledStarts(rule shareq.TaskOption) (*shareq.Mux, chan time.Time) {
	mux, starts := shareq.NewMux(), make(chan time.Time, 100)
	shareq.NewTask[string](greet.Kind(), rule).Handle(mux, func(context.Context, shareq.Job[string]) error {
		starts <- time.Now()
		return nil
	})
	return mux, starts
}

func TestDaysAtAGateTakeAMoment(t *testing.T) {
	for name, test := range map[string]struct {
		rule   shareq.TaskOption
		starts []time.Duration
	}{
		"rate":     {shareq.WithRate[string]("daily", nil, 1, day), []time.Duration{0, day, 2 * day}},
		"debounce": {shareq.WithDebounce[string](nil, day, 2*day), []time.Duration{day}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				broker, began := shareqtest.Start(t), time.Now()
				_, err := greet.EnqueueMany(t.Context(), broker.Queue("mail"), []string{"a", "b", "c"})
				kafkatest.Must(t, err)
				mux, starts := ruledStarts(test.rule)
				cfg := broker.Config("mail")
				broker.Work(cfg, mux)

				hour, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				if err := broker.Drain(hour, cfg); err == nil || !strings.Contains(err.Error(), "waits for the "+name+" rule") {
					t.Errorf("after an hour: %v", err)
				}
				kafkatest.Must(t, broker.Drain(t.Context(), cfg))
				var want []time.Time
				for _, after := range test.starts {
					want = append(want, began.Add(after))
				}
				checkStarts(t, starts, want...)
			})
		})
	}
}

func TestAUniqueKeyIsForgottenAfterItsWindow(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker, began := shareqtest.Start(t), time.Now()
		mux, starts := ruledStarts(shareq.WithUnique[string](nil, 10*time.Second))
		cfg := broker.Config("mail")
		broker.Work(cfg, mux)
		for _, after := range []time.Duration{0, 9 * time.Second, 12 * time.Second} {
			time.Sleep(time.Until(began.Add(after)))
			_, err := greet.Enqueue(t.Context(), broker.Queue("mail"), "")
			kafkatest.Must(t, err)
			kafkatest.Must(t, broker.Drain(t.Context(), cfg))
		}
		checkStarts(t, starts, began, began.Add(12*time.Second))

		time.Sleep(30 * time.Second)
		live := map[string]bool{}
		for record, err := range kafkalog.Topic(t.Context(), broker.Client(), "mail.shareq-gates") {
			kafkatest.Must(t, err)
			live[string(record.Key)] = record.Value != nil
		}
		for key, left := range live {
			if left {
				t.Errorf("the gates still have %s", key)
			}
		}
	})
}

func TestAnOrderedQueueDrainsThroughADelay(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker, due := shareqtest.Start(t), time.Now().Add(day)
		key := shareq.Key("account")
		_, err := broker.Queue("events").Send(t.Context(), greet.Spec("first", key, shareq.At(due)), greet.Spec("second", key))
		kafkatest.Must(t, err)
		mux, starts := noteStarts(succeed)
		cfg := broker.Config("events")
		cfg.Queue, cfg.Queues = "", []worker.Queue{{Name: "events", Ordered: true}}
		broker.Inspector(cfg)
		broker.Work(cfg, mux)
		kafkatest.Must(t, broker.Drain(t.Context(), cfg))
		checkStarts(t, starts, due, due)
	})
}
