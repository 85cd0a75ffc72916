package worker_test

import (
	"context"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/shareqtest"
)

func TestALongRunReportsItsProgressLessOften(t *testing.T) {
	const seconds = 300
	bubble.Test(t, func(t *testing.T) {
		broker, mux := shareqtest.Start(t), shareq.NewMux()
		export := shareq.NewTask[int]("export", shareq.WithStatus(time.Hour))
		export.Handle(mux, func(ctx context.Context, job shareq.Job[int]) error {
			for done := 0; ctx.Err() == nil; done++ {
				job.SetProgress(done, 10*seconds)
				time.Sleep(100 * time.Millisecond)
			}
			return nil
		})
		cfg := broker.Config("mail")
		in := broker.Inspector(cfg)
		id, err := export.Enqueue(t.Context(), broker.Queue("mail"), 0)
		kafkatest.Must(t, err)
		broker.Work(cfg, mux)
		time.Sleep(seconds * time.Second)

		job, err := in.Job(t.Context(), id)
		kafkatest.Must(t, err)
		spans, err := kafkalog.Spans(t.Context(), broker.Client(), "mail.shareq-status")
		kafkatest.Must(t, err)
		var written int64
		for _, span := range spans {
			written += span.End
		}
		if written > 400 || job.Done < 10*(seconds-5) {
			t.Errorf("%d statuses were written, and the last has come to %d of %d", written, job.Done, job.Total)
		}
	})
}
