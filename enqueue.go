package shareq

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

// Enqueue adds a job and returns its id once every in-sync replica has it. If
// ctx ends first, it returns the id with an error that matches [ErrEnqueueUnconfirmed].
func (t Task[T]) Enqueue(ctx context.Context, queue *Queue, args T, opts ...EnqueueOption) (id string, err error) {
	ids, err := t.EnqueueMany(ctx, queue, []T{args}, opts...)
	if partial, ok := errors.AsType[*EnqueueError](err); ok {
		return ids[0], partial.Errs[0]
	}
	if err != nil {
		return "", err
	}
	return ids[0], nil
}

// EnqueueMany adds a job for each element, with the same options, and returns
// their ids in order. If an element cannot be encoded, nothing is sent. If only
// some may have arrived, the error is an [*EnqueueError].
func (t Task[T]) EnqueueMany(ctx context.Context, queue *Queue, args []T, opts ...EnqueueOption) (ids []string, err error) {
	o, err := applyEnqueueOptions(opts)
	if err != nil {
		return nil, err
	}
	if o.id != "" && len(args) > 1 {
		return nil, errors.New("shareq: the ID option would give many jobs one id; call Enqueue for each")
	}
	records, ids := o.newRecords(queue.name, t.kind, len(args))
	report := make([]func(error), len(args))
	for i := range args {
		if report[i], err = t.complete(ctx, queue, records[i], args[i]); err != nil {
			if len(args) > 1 {
				err = fmt.Errorf("%w (at index %d)", err, i)
			}
			for _, unsent := range report[:i] {
				unsent(err)
			}
			return nil, err
		}
	}
	errs := queue.send(ctx, records)
	for i, err := range errs {
		report[i](err)
	}
	if slices.ContainsFunc(errs, func(err error) bool { return err != nil }) {
		return ids, &EnqueueError{Errs: errs}
	}
	return ids, nil
}

// Record builds the job's record without sending it, for an outbox or a
// transaction. It refuses one that is too large for the queue's client to send.
// The queue's hooks run, and are told the result at once.
func (t Task[T]) Record(ctx context.Context, queue *Queue, args T, opts ...EnqueueOption) (record *kgo.Record, id string, err error) {
	o, err := applyEnqueueOptions(opts)
	if err != nil {
		return nil, "", err
	}
	records, ids := o.newRecords(queue.name, t.kind, 1)
	report, err := t.complete(ctx, queue, records[0], args)
	if err != nil {
		return nil, "", err
	}
	err = queue.checkSize(records[0])
	report(err)
	if err != nil {
		return nil, "", err
	}
	record = records[0]
	record.Key = slices.Clone(record.Key) // by default it is the id header's bytes
	return record, ids[0], nil
}

// complete gives a record its value and runs the hooks. The limits come last, because
// a worker counts the headers that hooks add.
func (t Task[T]) complete(ctx context.Context, queue *Queue, record *kgo.Record, args T) (report func(error), err error) {
	if record.Value, err = t.codec.encode(args); err != nil {
		return nil, fmt.Errorf("shareq: encode the arguments of %q: %w", t.kind, err)
	}
	report = queue.runHooks(ctx, record)
	if err := wire.CheckLimits(record.Key, record.Value, record.Headers); err != nil {
		err = fmt.Errorf("shareq: job of kind %q: %w", t.kind, err)
		report(err)
		return nil, err
	}
	return report, nil
}

// EnqueueError says which jobs of an [Task.EnqueueMany] were not confirmed.
type EnqueueError struct {
	Errs []error // one for each job, in order; nil for those that were enqueued
}

// Error counts the failures and gives the first.
func (e *EnqueueError) Error() string {
	failures := e.Unwrap()
	if len(failures) == 0 {
		return "no job failed"
	}
	return fmt.Sprintf("%d of %d jobs failed, the first with: %v", len(failures), len(e.Errs), failures[0])
}

// Unwrap returns the failures.
func (e *EnqueueError) Unwrap() []error {
	return slices.DeleteFunc(slices.Clone(e.Errs), func(err error) bool { return err == nil })
}
