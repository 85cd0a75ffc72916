package shareqtest_test

import (
	"context"
	"regexp"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/shareqtest"
	"github.com/shareq-go/shareq/worker"
)

func TestDrainWaitsForEveryQueueAndForJobsThatGather(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker := shareqtest.Start(t)
		cfg := broker.Config("mail")
		cfg.Queue, cfg.Queues = "", []worker.Queue{{Name: "mail", Priority: 1}, {Pattern: regexp.MustCompile("^tenant-")}}
		mail, mux, ran := broker.Queue("mail"), shareq.NewMux(), make(chan string, 10)
		greet.HandleMany(mux, shareq.Bulk{Size: 10, Wait: 5 * time.Second}, func(ctx context.Context, jobs []shareq.Job[string]) (err error) {
			if ran <- jobs[0].Queue; jobs[0].Queue != "mail" {
				_, err = mail.Send(ctx, greet.Spec("follow-up"))
			}
			return err
		})
		broker.Work(cfg, mux)
		_, err := broker.Queue("tenant-7").Send(t.Context(), greet.Spec("later", shareq.After(day)))
		kafkatest.Must(t, err)
		kafkatest.Must(t, broker.Drain(t.Context(), cfg))
		if len(ran) != 2 || <-ran != "tenant-7" || <-ran != "mail" {
			t.Error("the job and its follow-up have not each run once")
		}
	})
}
