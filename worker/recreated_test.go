package worker_test

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/middleware"
)

var foreignTask = shareq.NewTask[[]byte]("foreign")

// produceWithoutID uses a new client, since kgo never writes to a topic that it saw deleted.
func (r *rig) produceWithoutID(value []byte, at time.Time) {
	r.t.Helper()
	record := &kgo.Record{Topic: r.cfg.Queue, Value: value, Timestamp: at, Headers: []kgo.RecordHeader{{Key: "shareq-kind", Value: []byte(foreignTask.Kind())}}}
	kafkatest.Must(r.t, r.NewClient(kgo.ProducerBatchCompression(kgo.NoCompression())).ProduceSync(r.t.Context(), record).FirstErr())
}

func (r *rig) recreateQueue() {
	r.t.Helper()
	r.DeleteTopic(r.cfg.Queue)
	r.CreateTopic(r.cfg.Queue, 1)
}

func (r *rig) newInspector() *inspect.Inspector {
	r.t.Helper()
	in, err := inspect.New(inspect.Config{Brokers: r.Brokers, KafkaOptions: r.Options, Queue: r.cfg.Queue})
	kafkatest.Must(r.t, err)
	r.t.Cleanup(in.Close)
	return in
}

func TestSkipDoneRunsAJobAtAUsedPositionOfARecreatedTopic(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		ran, handled := make(chan string, 10), make(chan error, 10)
		mux := shareq.NewMux()
		mux.Use(func(next shareq.Handler) shareq.Handler {
			return shareq.HandlerFunc(func(ctx context.Context, msg *shareq.Message) error {
				err := next.Handle(ctx, msg)
				handled <- err
				return err
			})
		}, middleware.SkipDone(middleware.NewMemoryStore(10), nil))
		foreignTask.Handle(mux, func(_ context.Context, job shareq.Job[[]byte]) error {
			ran <- job.ID + " " + string(job.Args)
			return nil
		})
		sameTime := time.Now()
		for _, value := range []string{"old", "new"} {
			if value == "new" {
				r.recreateQueue()
			}
			r.produceWithoutID([]byte(value), sameTime)
			w := r.start(mux)
			kafkatest.Must(t, kafkatest.Receive(t, "the job", handled))
			w.stop()
			if len(ran) != 1 {
				t.Fatalf("the %s job ran %d times", value, len(ran))
			}
			if got, want := <-ran, r.cfg.Queue+"/0/0 "+value; got != want {
				t.Errorf("ran %q, want %q", got, want)
			}
		}
	})
}

func TestALetterDoesNotTakeItsPayloadFromARecreatedTopic(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.DeleteTopic(r.cfg.DeadLetterTopic)
		r.CreateTopic(r.cfg.DeadLetterTopic, 1, "max.message.bytes=4000")
		mux := shareq.NewMux()
		foreignTask.Handle(mux, func(context.Context, shareq.Job[[]byte]) error { return shareq.Permanent(errors.New("bad")) })
		sameTime := time.Now()
		r.produceWithoutID(randomPayloads(1, 10_000)[0], sameTime)
		w := r.start(mux)
		r.drain()
		w.stop()

		checkPayload := func(want int) {
			t.Helper()
			sizes := []int{len(r.onlyLetter(shareq.ReasonPermanent).Value)}
			for _, dead := range jobsIn(t, r.newInspector(), inspect.JobDead) {
				sizes = append(sizes, len(cmp.Or(dead.Message, new(shareq.Message)).Value))
			}
			if !slices.Equal(sizes, []int{want, want}) {
				t.Errorf("the library and the inspector found payloads of %v bytes, want %d", sizes, want)
			}
		}
		checkPayload(10_000)
		r.recreateQueue()
		r.produceWithoutID([]byte("another job"), sameTime)
		checkPayload(0)
	})
}
