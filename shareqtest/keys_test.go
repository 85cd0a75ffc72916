package shareqtest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/shareqtest"
)

func TestSealedJobsAreOpenedForTheTest(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker, task, mux := shareqtest.Start(t), shareq.NewTask[string]("mail"), shareq.NewMux()
		task.Handle(mux, func(_ context.Context, job shareq.Job[string]) error {
			return shareq.Permanent(errors.New("no " + job.Args))
		})
		queue := broker.Queue("mail", shareq.WithSeal(broker.Keys("acme")))
		_, err := queue.Send(t.Context(), task.Spec("ada"), task.Spec("bob", shareq.ID("erased"), shareq.Tenant("acme"), shareq.After(time.Hour)))
		kafkatest.Must(t, err)
		if jobs := shareqtest.Enqueued(broker, "mail", task); len(jobs) != 2 || jobs[1].Args != "bob" {
			t.Errorf("the jobs are %+v", jobs)
		}

		cfg := broker.Config("mail")
		cfg.Seal = broker.Keys()
		kafkatest.Must(t, broker.Keys().Erase("acme"))
		broker.Work(cfg, mux)
		kafkatest.Must(t, broker.Drain(t.Context(), cfg))
		if letters := broker.DeadLetters(cfg); len(letters) != 1 || letters[0].Error != "no ada" || string(letters[0].Value) != `"ada"` {
			t.Errorf("the letters are %+v", letters)
		}
		if job, err := broker.Inspector(cfg).Job(t.Context(), "erased"); err != nil || job.State != inspect.JobCancelled {
			t.Errorf("the erased job is %s: %v", job.State, err)
		}
	})
}
