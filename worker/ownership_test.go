package worker_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func describeBytes(msg *shareq.Message) string {
	return fmt.Sprintf("%s %s %s", msg.Key, msg.Value, msg.Header("tenant"))
}

func overwrite(msg *shareq.Message) {
	clear(msg.Key)
	clear(msg.Value)
	for _, h := range msg.Headers {
		clear(h.Value)
	}
	clear(msg.Headers)
}

func TestRetriesAndLettersHaveTheBytesThatWereEnqueued(t *testing.T) {
	inBothModes(t, 1, func(t *testing.T, r *rig) {
		const attempts, want = 4, "key value acme"
		r.cfg.Retry.MaxAttempts = attempts
		task := shareq.NewTask[[]byte]("raw")
		_, err := task.Enqueue(t.Context(), r.queue, []byte("value"), shareq.Key("key"), shareq.Header("tenant", "acme"))
		kafkatest.Must(t, err)
		mux := shareq.NewMux()
		task.Handle(mux, func(_ context.Context, job shareq.Job[[]byte]) error {
			if got := describeBytes(&job.Message); got != want || string(job.Args) != "value" {
				t.Errorf("attempt %d has %q and the arguments %q", job.Attempt, got, job.Args)
			}
			clear(job.Args)
			overwrite(&job.Message)
			return errors.New("failed")
		})
		r.start(mux)
		r.drain()
		if letter := r.onlyLetter(shareq.ReasonExhausted); describeBytes(&letter.Message) != want || letter.Attempt != attempts {
			t.Errorf("after %d attempts the letter has %q", letter.Attempt, describeBytes(&letter.Message))
		}
	})
}

func TestAMessageThatAHandlerKeepsDoesNotChange(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.cfg.Concurrency = 1
	ids := r.add("", 20, shareq.Header("tenant", "acme"))
	kept := make(chan stepJob, 2*len(ids))
	r.start(stepMux(func(_ context.Context, job stepJob) error {
		kept <- job
		return nil
	}))
	r.drain()
	for range ids {
		job := <-kept
		if got, want := describeBytes(&job.Message), fmt.Sprintf(`%s {"Do":"","N":%d} acme`, job.ID, job.Args.N); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestARepeatedDeadLetterCallHasTheBytesThatWereEnqueued(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	calls := make(chan string, 10)
	r.cfg.HandleDeadLetter = func(_ context.Context, letter shareq.DeadLetter) error {
		calls <- describeBytes(&letter.Message)
		overwrite(&letter.Message)
		return errors.New("the database is down")
	}
	r.add("", 1, shareq.Key("key"), shareq.Header("tenant", "acme"))
	r.start(stepMux(func(context.Context, stepJob) error { return shareq.Permanent(errors.New("bad")) }))
	for call := range 2 {
		if got := kafkatest.Receive(t, "a call", calls); got != `key {"Do":"","N":0} acme` {
			t.Errorf("call %d has %q", call, got)
		}
	}
}
