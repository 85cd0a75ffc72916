package shareq

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/steprun"
	"github.com/shareq-go/shareq/internal/wire"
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
	steprun.BuildRecord, steprun.KeepSealed, steprun.Encode = buildRecord, keepSealed, encodeWithin
	steprun.Refuse = func(err error) steprun.AnySpec { return Spec{made: true, err: err} }
}

func keepSealed(given steprun.AnySpec) steprun.AnySpec {
	spec := given.(Spec)
	spec.opts = append(slices.Clip(spec.opts), func(o *enqueueOptions) error {
		o.headers = append(o.headers, wire.SealedHeader())
		return nil
	})
	return spec
}

func buildRecord(ctx context.Context, spec steprun.AnySpec, how steprun.Build) (*kgo.Record, string, error) {
	queue := &Queue{keys: how.Keys, parentTenant: how.Tenant} // only to build the record
	if how.Hook != nil {
		queue.hooks = []EnqueueHook{func(ctx context.Context, record *kgo.Record) func(error) {
			how.Hook(ctx, record)
			return nil
		}}
	}
	record, id, _, err := spec.(Spec).build(ctx, queue, how.DefaultID, batchPlace{})
	return record, id, err
}
