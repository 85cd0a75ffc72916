package worker_test

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestJobsThatEachFitPassThroughAllOfTheWorkersTopics(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		const jobs, limit = 40, "max.message.bytes=15000"
		r.CreateTopic(r.names().Retry, 1, limit)
		r.CreateTopic(r.names().Timers, 1, limit, "cleanup.policy=compact")
		r.cfg.DeadLetterTopic, r.cfg.Concurrency = r.Topic(1, limit), jobs
		payloads := make([][]byte, jobs)
		for i := range payloads {
			payloads[i] = make([]byte, 10_000)
			rand.Read(payloads[i])
		}
		task, mux := shareq.NewTask[[]byte]("large"), shareq.NewMux()
		_, err := task.EnqueueMany(t.Context(), r.queue, payloads)
		kafkatest.Must(t, err)
		task.Handle(mux, func(_ context.Context, job shareq.Job[[]byte]) error {
			switch job.Attempt {
			case 1:
				return shareq.RetryAfter(nil, 3*time.Second) // a timer, and then its copy
			case 2:
				return shareq.RetryAfter(nil, 0)
			}
			return shareq.Permanent(errors.New("the end"))
		})
		r.start(mux)
		r.drain()

		ids := map[string]bool{}
		for _, l := range r.letters() {
			if ids[l.ID] = true; l.Reason != shareq.ReasonPermanent || l.Attempt != 3 {
				t.Fatalf("after attempt %d there is a letter for the reason %s: %s", l.Attempt, l.Reason, l.Error)
			}
		}
		for _, record := range r.Records(r.cfg.DeadLetterTopic) {
			if len(record.Value) == 0 {
				t.Fatal("a letter is without its payload")
			}
		}
		if len(ids) != jobs {
			t.Errorf("%d jobs have a letter", len(ids))
		}
	})
}
