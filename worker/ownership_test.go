package worker_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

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
	inBothModes(t, withRig, 1, func(t *testing.T, r *rig) {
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

// A slot uses memory again, as does the gathering of a bulk handler's jobs.
func TestAMessageThatUserCodeKeepsDoesNotChange(t *testing.T) {
	t.Parallel()
	type keeper func(*shareq.Message) error
	handler := func(keep keeper) shareq.Handler {
		return shareq.HandlerFunc(func(_ context.Context, msg *shareq.Message) error { return keep(msg) })
	}
	middleware := func(keep keeper) shareq.Middleware {
		return func(shareq.Handler) shareq.Handler { return handler(keep) }
	}
	for name, register := range map[string]func(*shareq.Mux, keeper){
		"a typed handler": func(mux *shareq.Mux, keep keeper) {
			stepTask.Handle(mux, func(_ context.Context, job stepJob) error { return keep(&job.Message) })
		},
		"a bulk handler": func(mux *shareq.Mux, keep keeper) {
			stepTask.HandleMany(mux, shareq.Bulk{Size: 4, Wait: time.Millisecond}, func(_ context.Context, jobs []stepJob) error {
				errs := make(shareq.JobErrors, len(jobs))
				for i := range jobs {
					errs[i] = keep(&jobs[i].Message)
				}
				return errs
			})
		},
		"a raw handler":       func(mux *shareq.Mux, keep keeper) { mux.Register(stepTask.Kind(), handler(keep)) },
		"a fallback":          func(mux *shareq.Mux, keep keeper) { mux.Fallback(handler(keep)) },
		"a task's middleware": func(mux *shareq.Mux, keep keeper) { stepTask.Handle(mux, nil, middleware(keep)) },
		"the mux's middleware": func(mux *shareq.Mux, keep keeper) {
			stepTask.Handle(mux, nil)
			mux.Use(middleware(keep))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1)
			r.cfg.Concurrency, r.cfg.Retry.Backoff = 1, fixedBackoff(1100*time.Millisecond) // a timer, written while the slot goes on
			ids := r.add("", 60, shareq.Header("tenant", "acme"))
			kept, mux := make(chan *shareq.Message, 3*len(ids)), shareq.NewMux()
			register(mux, func(msg *shareq.Message) error {
				if kept <- msg; msg.Attempt == 1 && slices.Index(ids, msg.ID)%3 == 1 {
					return errors.New("failed")
				}
				return nil
			})
			r.start(mux)
			r.drain()
			runs := map[string]int{}
			for range len(kept) {
				msg := <-kept
				runs[msg.ID]++
				if got, want := describeBytes(msg), fmt.Sprintf(`%s {"Do":"","N":%d} acme`, msg.ID, slices.Index(ids, msg.ID)); got != want {
					t.Errorf("got %q, want %q", got, want)
				}
			}
			if len(runs) != len(ids) || runs[ids[1]] != 2 {
				t.Errorf("the kept messages are of these jobs: %v", runs)
			}
		})
	}
}

func TestARepeatedDeadLetterCallHasTheBytesThatWereEnqueued(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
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
	})
}
