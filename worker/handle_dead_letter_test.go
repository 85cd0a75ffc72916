package worker_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

func (j *journal) reject(ctx context.Context, job stepJob) error {
	j.note(job)
	return rejectAll(ctx, job)
}

// failFirstCall gives the rig a hook whose first call ends in fail, and returns its calls.
func (r *rig) failFirstCall(fail func() error) <-chan shareq.DeadLetter {
	calls := make(chan shareq.DeadLetter, 10)
	var called atomic.Bool
	r.cfg.HandleDeadLetter = func(_ context.Context, l shareq.DeadLetter) error {
		calls <- l
		if called.Swap(true) {
			return nil
		}
		return fail()
	}
	return calls
}

func databaseIsDown() error { return errors.New("the database is down") }

func TestAFailedHandleDeadLetterIsCalledAgainWithTheSameLetter(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*rig) (fail func() error){
		"an error":       func(*rig) func() error { return databaseIsDown },
		"a panic":        func(*rig) func() error { return func() error { panic("down") } },
		"without timers": func(r *rig) func() error { r.cfg.DisableTimers = true; return databaseIsDown },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newCountingRig(t, 1)
			calls := r.failFirstCall(prepare(r))
			ids := r.add("bad", 1)
			var runs journal
			w := r.start(stepMux(runs.reject))
			first, second := kafkatest.Receive(t, "the first call", calls), kafkatest.Receive(t, "the second call", calls)
			r.drain()

			if diff := cmp.Diff(first, second); diff != "" {
				t.Errorf("the calls differ (-first +second):\n%s", diff)
			}
			if l := r.onlyLetter(shareq.ReasonPermanent); l.Position != second.Position || !l.FailedAt.Equal(second.FailedAt) || len(calls) > 0 {
				t.Errorf("the topic has %+v, the hook got %+v, and %d more calls", l, second, len(calls))
			}
			runs.want(t, ids, 1)
			w.scrape().want(t, series{"shareq_dead_letter_hook_failures_total": 1, `shareq_dead_letters_total{reason="permanent"}`: 1})
			mustContain(t, w.log.String(), "HandleDeadLetter failed", ids[0])
		})
	}
}

func TestAnotherWorkerRepeatsAFailedHandleDeadLetter(t *testing.T) {
	t.Parallel()
	r := newCountingRig(t, 1)
	r.cfg.DeadLetterTopic, r.cfg.DisableDeadLetters = "", true // so the hook is all that keeps the job
	calls := r.failFirstCall(databaseIsDown)
	ids := r.add("bad", 1)
	var runs journal
	first := r.start(stepMux(runs.reject))
	want := kafkatest.Receive(t, "the first call", calls)
	first.stop()

	r.start(stepMux(runs.reject))
	if diff := cmp.Diff(want, kafkatest.Receive(t, "the second call", calls)); diff != "" {
		t.Errorf("the calls differ (-first +second):\n%s", diff)
	}
	r.drain()
	runs.want(t, ids, 1)
}

func TestDeadLetterSettingsThatContradictEachOtherAreRefused(t *testing.T) {
	t.Parallel()
	_, err := worker.New(worker.Config{
		Brokers: []string{"127.0.0.1:9092"}, Queue: "mail", DeadLetterTopic: "letters", DisableDeadLetters: true,
	}, stepMux(rejectAll))
	if err == nil {
		t.Fatal("New returned no error")
	}
	mustContain(t, err.Error(), "DisableDeadLetters: is set, and so is DeadLetterTopic")
}
