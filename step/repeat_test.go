package step_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wait"
)

// enterAgain gives a job the second entry that a redelivery of its record would make.
func (r *rig) enterAgain(id string) {
	r.t.Helper()
	for _, raw := range r.Records(r.names().Gates) {
		if raw.Value == nil || raw.Key[0] != 'e' || wait.EntryOf(raw).Job.ID != id {
			continue
		}
		key := string(raw.Key[:len(raw.Key)-8]) + "repeated"
		again := &kgo.Record{Topic: raw.Topic, Partition: raw.Partition, Key: []byte(key), Value: raw.Value}
		client := r.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner()))
		kafkatest.Must(r.t, client.ProduceSync(r.t.Context(), again).FirstErr())
		return
	}
	r.t.Fatalf("job %s has had no entry", id)
}

// letHomesForget outlasts the usual memory of an end, where time is fake.
func (r *rig) letHomesForget() {
	if !kafkatest.Real() {
		time.Sleep(30 * time.Second)
	}
}

func TestALinksSecondEntryWaitsBehindAnotherJobAndRunsNoStep(t *testing.T) {
	kafkatest.Run(t, func(t *testing.T, cluster *kafkatest.Cluster) {
		r := newRig(t, cluster, true)
		r.deploy(func(ctx context.Context, j job) error {
			if err := r.run(ctx, j.ID); err != nil {
				return err
			}
			_, err := shipped.Wait(ctx, "shipping", time.Hour)
			return err
		})
		plain.Handle(r.mux, func(context.Context, job) error { return nil })
		r.start()
		key := shareq.Key("customer")
		r.send(plain.Spec("", key).Then(order("link", key)))
		r.awaitWait("link", "shipping")
		r.send(order("between", key))
		kafkatest.Eventually(t, "a job waits behind the link", func() bool { return r.status("between").State == inspect.JobWaiting })
		r.enterAgain("link")

		r.send(shipped.To("link", ""))
		r.awaitWait("between", "shipping")
		r.letHomesForget()
		r.send(shipped.To("between", ""), order("last", key), shipped.To("last", ""))
		kafkatest.Eventually(t, "the next job has started", func() bool { return len(r.noted()) > 2 })
		r.want("link", "between", "last")
		r.drain()
	})
}

func TestADeadUniqueJobsSecondEntryIsSentLateAndRunsNoStep(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		unique := shareq.NewTask[string]("unique", shareq.WithSteps(time.Hour), shareq.WithUnique[string](nil, time.Hour))
		unique.Handle(r.mux, func(ctx context.Context, _ job) error {
			if err := r.run(ctx, "charge"); err != nil {
				return err
			}
			return shareq.Permanent(errors.New("out of stock"))
		})
		r.start()
		for _, id := range []string{"first", "a"} { // a new owner takes the first for one that its forerunner may have sent too
			r.send(unique.Spec("", shareq.ID(id)))
			r.awaitEnd(id, inspect.JobDead)
			r.drain()
		}
		r.letHomesForget()
		r.enterAgain("a")
		r.drain()
		r.want("charge", "charge")
	})
}
