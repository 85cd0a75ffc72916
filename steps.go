package shareq

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/steprun"
)

// WithSteps lets the task's handler use package step: to remember what it has done, to sleep, to wait for
// signals and to call other jobs. It implies [WithStatus] with the same keep, and panics as that does.
//
// The id is such a job's identity: another with that id is skipped while it is unfinished.
func WithSteps(keep time.Duration) TaskOption {
	if keep < time.Second {
		panic(fmt.Sprintf("shareq: WithSteps(%v) would keep a status for less than a second", keep))
	}
	return func(o *taskOptions) { o.keepStatus, o.hasSteps = keep, true }
}

// withSteps lets the error that has stopped a job's steps replace the handler's result, so that a handler which swallows it cannot end the job.
func (r *rules) withSteps(h Handler) Handler {
	if !r.hasSteps || h == nil {
		return h
	}
	return HandlerFunc(func(ctx context.Context, msg *Message) (err error) {
		ctx, run, err := steprun.Open(ctx, steprun.Job{ID: msg.ID, Key: msg.Key, Headers: msg.Headers, Attempt: msg.Attempt, MaxAttempts: msg.MaxAttempts})
		if err != nil {
			return fmt.Errorf("shareq: %w", err)
		}
		defer func() {
			if latched := run.Close(); latched != nil {
				_ = recover() // a handler that has swallowed the error may well stumble over the empty result
				err = latched
			}
			if run != nil {
				msg.Attempt = run.Job.Attempt // as the worker now counts, for middleware that says whether a retry follows
			}
		}()
		return h.Handle(ctx, msg)
	})
}

type specMark = steprun.Spec //nolint:unused // it keeps the field's name unexported

func init() {
	steprun.BuildRecord, steprun.Encode = buildRecord, encodeWithin
	steprun.Refuse = func(err error) steprun.AnySpec { return Spec{made: true, err: err} }
}

func buildRecord(ctx context.Context, spec steprun.AnySpec, defaultID string, hook func(context.Context, *kgo.Record)) (*kgo.Record, string, error) {
	queue := new(Queue) // only to build the record
	if hook != nil {
		queue.hooks = []EnqueueHook{func(ctx context.Context, record *kgo.Record) func(error) {
			hook(ctx, record)
			return nil
		}}
	}
	record, id, _, err := spec.(Spec).build(ctx, queue, defaultID, batchPlace{})
	return record, id, err
}
