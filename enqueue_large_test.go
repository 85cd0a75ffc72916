package shareq_test

import (
	"crypto/rand"
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func incompressible(sizes ...int) (payloads [][]byte) {
	for _, size := range sizes {
		payload := make([]byte, size)
		rand.Read(payload)
		payloads = append(payloads, payload)
	}
	return payloads
}

func TestOnlyAJobThatDoesNotFitAloneIsTooLarge(t *testing.T) {
	t.Parallel()
	c := kafkatest.Start(t)
	topic := c.Topic(1, "max.message.bytes=100000")
	_, err := shareq.NewTask[[]byte]("large").EnqueueMany(t.Context(), queueOn(t, c.Client, topic), incompressible(60_000, 60_000, 200_000, 10, 60_000))
	partial, ok := errors.AsType[*shareq.EnqueueError](err)
	if !ok || len(partial.Unwrap()) != 1 || !errors.Is(partial.Errs[2], kerr.MessageTooLarge) {
		t.Errorf("got %v", err)
	}
	if jobs := len(c.Records(topic)); jobs != 4 {
		t.Errorf("the queue has %d jobs", jobs)
	}
}

func TestJobsThatEachFitArriveFromManyGoroutines(t *testing.T) {
	t.Parallel()
	c := kafkatest.Start(t)
	topic := c.Topic(1, "max.message.bytes=100000")
	task, queue := shareq.NewTask[[]byte]("large"), queueOn(t, c.Client, topic)
	const jobs = 60
	var enqueues errgroup.Group
	enqueues.SetLimit(10)
	for range jobs {
		enqueues.Go(func() error {
			_, err := task.Enqueue(t.Context(), queue, incompressible(60_000)[0])
			return err
		})
	}
	kafkatest.Must(t, enqueues.Wait())
	if got := len(c.Records(topic)); got != jobs {
		t.Errorf("the queue has %d jobs", got)
	}
}
