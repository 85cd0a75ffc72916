package step_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/step"
)

// waitInTurn waits for the signal once for each timeout, and has the outcomes for a result.
func waitInTurn(timeouts ...time.Duration) func(context.Context, job) error {
	return func(ctx context.Context, j job) error {
		var outcomes []string
		for i, timeout := range timeouts {
			value, err := shipped.Wait(ctx, "wait"+strconv.Itoa(i), timeout)
			if errors.Is(err, step.ErrTimeout) {
				value = "timeout"
			}
			outcomes = append(outcomes, value)
		}
		return j.SetResult(strings.Join(outcomes, " "))
	}
}

func TestEachSignalIsTakenOnceHoweverEarly(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.deploy(waitInTurn(time.Hour, time.Hour, time.Hour))
		w := r.start()
		first := shipped.To("a", "first", shareq.ID("1"))
		r.send(first, first, shipped.To("a", "second"), step.NewSignal[int]("other").To("a", 7))
		kafkatest.Eventually(t, "the signals are home", func() bool { return w.metric("shareq_signals_total", "delivered") == 4 })
		r.send(order("a"))
		r.awaitWait("a", "wait2")
		r.send(first, shipped.To("a", "third"))
		mustEqual(t, string(r.awaitEnd("a", inspect.JobSucceeded).Result), `"first second third"`)

		if r.Fake != nil {
			time.Sleep(time.Millisecond) // a signal of the end's own moment counts as that job's
			r.send(shipped.To("a", "late"))
			time.Sleep(time.Minute) // the home forgets its end only after some seconds
			mustEqual(t, w.metric("shareq_signals_total", "dropped"), 1)
		}
	})
}

func TestEachWaitKeepsItsOutcome(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.deploy(waitInTurn(100*time.Millisecond, 0, time.Hour))
		r.start()
		r.send(order("a"))
		r.awaitWait("a", "wait2")
		r.send(shipped.To("a", "parcel"))
		status := r.awaitEnd("a", inspect.JobSucceeded)
		mustEqual(t, string(status.Result), `"timeout timeout parcel"`)
		mustEqual(t, describe(status), "wait0 timed_out, wait1 timed_out, wait2 succeeded")
	})
}

func TestATimelySignalWinsThoughNoWorkerSawItInTime(t *testing.T) {
	for name, ordered := range map[string]bool{"a plain queue": false, "an ordered queue": true} {
		t.Run(name, func(t *testing.T) {
			kafkatest.Run(t, func(t *testing.T, cluster *kafkatest.Cluster) {
				r := newRig(t, cluster, ordered)
				r.cfg.Concurrency = 1
				r.deploy(waitInTurn(8*time.Second, time.Hour))
				plain.Handle(r.mux, func(context.Context, job) error {
					time.Sleep(100 * time.Millisecond)
					return nil
				})
				w := r.start()
				r.send(order("timely"), order("late"))
				timeout := r.awaitWait("timely", "wait0").WaitsFor().Until
				last := r.awaitWait("late", "wait0").WaitsFor().Until
				w.stop()

				for range 50 { // a backlog before the signal, in its partition
					r.send(plain.Spec("", shareq.Key("timely")))
				}
				if r.send(shipped.To("timely", "first")); time.Now().After(timeout) {
					t.Fatal("the test was too slow to send its signal in time")
				}
				time.Sleep(time.Until(timeout) + max(last.Sub(timeout), 0) + 10*time.Millisecond)
				r.send(shipped.To("timely", "second"), shipped.To("late", "first"))
				r.start()
				mustEqual(t, string(r.awaitEnd("timely", inspect.JobSucceeded).Result), `"first second"`)
				mustEqual(t, string(r.awaitEnd("late", inspect.JobSucceeded).Result), `"timeout first"`)
			})
		})
	}
}

func TestAnyClientCanSendASignal(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.deploy(waitInTurn(time.Hour, time.Hour, time.Hour, time.Hour))
		r.mux.Fallback(shareq.HandlerFunc(func(context.Context, *shareq.Message) error { return errors.New("a handler got a signal") }))
		r.start()
		r.send(order("a"))
		typed := func(kind, key, value string) *kgo.Record {
			headers := []kgo.RecordHeader{{Key: "Shareq-Kind ", Value: []byte(kind)}, {Key: "shareq-id", Value: []byte("id of " + value)}}
			return &kgo.Record{Topic: r.queue.Name(), Key: []byte(key), Value: []byte(value), Headers: headers}
		}
		r.Produce(typed(" SHAREQ-Signal: shipped", "a\r\n", "\ufeff \"typed\"\n"), typed("shareq-signal:shipped", "a", "not JSON"), typed("shareq-signal:shipped", "", "1"))
		r.awaitWait("a", "wait1")
		kafkatest.Must(t, r.in.Signal(t.Context(), "a", "shipped", nil))
		r.awaitWait("a", "wait2")
		r.send(shipped.To("a", "delayed", shareq.After(time.Second)), plain.Spec("", shareq.Deadline(time.Now().Add(-time.Hour))), shipped.To("a", "prompt"))
		mustEqual(t, string(r.awaitEnd("a", inspect.JobSucceeded).Result), `"typed  prompt delayed"`)
		mustContain(t, r.awaitEnd("id of not JSON", inspect.JobDead).Error, "not JSON")
		mustContain(t, r.awaitEnd("id of 1", inspect.JobDead).Error, "key is the id of its job")

		_, err := r.queue.Send(t.Context(), shipped.To(" ", ""))
		mustContain(t, fmt.Sprint(err), `signal "shipped": a job's id`)
		mustContain(t, fmt.Sprint(r.in.Signal(t.Context(), "a", "shipped", []byte("{"))), "not JSON")
	})
}

func TestAJobThatWaitsHoldsNoPermit(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		limited := shareq.NewTask[string]("limited", shareq.WithSteps(time.Hour),
			shareq.WithConcurrency[string]("one", nil, 1), shareq.WithUnique(func(id string) string { return id }, time.Hour))
		limited.Handle(r.mux, func(ctx context.Context, _ job) error {
			r.note("start")
			defer r.note("end")
			time.Sleep(20 * time.Millisecond)
			_, err := shipped.Wait(ctx, "shipping", time.Hour)
			return err
		})
		r.start()
		ids := []string{"a", "b", "c"}
		for _, id := range ids {
			r.send(limited.Spec(id, shareq.ID(id)))
		}
		for _, id := range ids {
			r.awaitWait(id, "shipping")
		}
		r.send(limited.Spec("a", shareq.ID("twin")))
		r.awaitEnd("twin", inspect.JobSkipped)
		for _, id := range ids {
			r.send(shipped.To(id, ""))
		}
		r.drain()
		mustEqual(t, strings.Join(r.noted(), " "), strings.TrimSpace(strings.Repeat("start end ", 6)))
	})
}

func TestOrdersAndDeadlinesReachAJobThatWaits(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.deploy(func(ctx context.Context, j job) error {
			if step.Sleep(ctx, "nap", time.Hour) != nil {
				return r.run(ctx, "refund")
			}
			return r.run(ctx, j.ID)
		})
		w := r.start()
		r.send(order("cancelled"), order("paused", shareq.Tenant("acme")), order("expired", shareq.Deadline(time.Now().Add(3*time.Second))))
		mustEqual(t, r.awaitWait("cancelled", "nap").State, inspect.JobScheduled)
		r.awaitWait("paused", "nap")
		kafkatest.Must(t, r.in.Cancel(t.Context(), inspect.Match{ID: "cancelled"}))
		mustEqual(t, describe(r.awaitEnd("cancelled", inspect.JobCancelled)), "nap unfinished")
		mustEqual(t, r.awaitEnd("expired", inspect.JobDead).Reason, shareq.ReasonExpired)

		kafkatest.Must(t, r.in.Pause(t.Context(), inspect.Match{Tenant: "acme"}))
		w.stop() // the next worker knows of the pause from its start
		_, err := r.in.RunNow(t.Context(), inspect.Filter{All: true}, inspect.ChangeOptions{})
		kafkatest.Must(t, err)
		w = r.start()
		kafkatest.Eventually(t, "the job is parked", func() bool { return w.metric("shareq_timers_paused", r.queue.Name()) == 1 })
		mustEqual(t, r.status("paused").State, inspect.JobPaused)
		r.want()
		kafkatest.Must(t, r.in.Resume(t.Context(), inspect.Match{Tenant: "acme"}))
		r.drain()
		r.want("paused")
	})
}
