package shareqtest_test

import (
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/shareqtest"
	"github.com/shareq-go/shareq/worker"
)

func TestDaysOfAStoredScheduleInAFairQueueTakeAMoment(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker, began := shareqtest.Start(t), time.Now()
		cfg := broker.Config("mail")
		cfg.Queue, cfg.Queues = "", []worker.Queue{{Name: "mail", Fair: true}}
		in := broker.Inspector(cfg)
		_, err := in.Setup(t.Context(), inspect.SetupOptions{})
		kafkatest.Must(t, err)
		kafkatest.Must(t, in.PutSchedule(t.Context(), "daily", shareq.Every(day), greet.Spec("ada", shareq.Tenant("acme"))))
		in.Close()
		mux, starts := ruledStarts(shareq.WithStatus(day))
		broker.Work(cfg, mux)
		time.Sleep(3*day + time.Hour)
		checkStarts(t, starts, began.Add(day), began.Add(2*day), began.Add(3*day))
	})
}
