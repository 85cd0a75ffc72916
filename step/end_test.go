package step_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/owner"
)

// onWrite is told the topic of each batch that a broker has confirmed.
type onWrite func(topic string)

func (f onWrite) OnProduceBatchWritten(_ kgo.BrokerMetadata, topic string, _ int32, _ kgo.ProduceBatchMetrics) {
	f(topic)
}

func TestAnEndThatAWorkerHasBegunIsFinishedAsItWas(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.deploy(func(_ context.Context, j job) error {
			r.note("handler")
			return j.SetResult(r.count("handler"))
		})
		var first atomic.Pointer[running]
		options := r.cfg.KafkaOptions
		r.cfg.KafkaOptions = append(slices.Clip(options), kgo.WithHooks(onWrite(func(topic string) {
			if topic == r.names().Status {
				first.Load().dialer.Unplug()
				r.note("killed")
			}
		})))
		first.Store(r.start())
		r.send(order("a"))
		r.awaitNote("killed")
		first.Load().stop()
		r.cfg.KafkaOptions = options
		r.start()
		r.drain()
		mustEqual(t, string(r.awaitEnd("a", inspect.JobSucceeded).Result), "1")
		mustEqual(t, r.count("handler"), 1)
	})
}

func TestASignalBehindAFullOrderedQueueArrives(t *testing.T) {
	if os.Getenv("SHAREQ_TEST_LONG") == "" {
		t.Skip("it takes a minute; set SHAREQ_TEST_LONG")
	}
	r := newRig(t, kafkatest.Start(t), true)
	r.deploy(func(ctx context.Context, _ job) error {
		_, err := shipped.Wait(ctx, "shipping", time.Hour)
		return errors.Join(err, r.run(ctx, "woken"))
	})
	plain.Handle(r.mux, func(context.Context, job) error { return nil })
	r.start()
	r.send(order("a", shareq.Key("a")))
	r.awaitWait("a", "shipping")
	const jobs = wait.OrderedStretch*owner.MaxAhead + 10_000
	_, err := plain.EnqueueMany(t.Context(), r.queue, make([]string, jobs), shareq.Key("a"))
	kafkatest.Must(t, err)
	r.send(shipped.To("a", ""))
	r.awaitNote("woken")
}
