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
		return nil, errors.New("shareq: the ID option would give many jobs one id; give each its own with Task.Spec and Queue.Send")
	}
	if o.id == "" && len(o.key) == 0 && len(args) == 1 {
		o.id = string(queue.ids.next())
	}
	records, ids := o.newRecords(queue.name, t.kind, len(args))
	return idsIfSent(ids, queue.enqueue(ctx, len(args), func(i int) (*kgo.Record, func(error), error) {
		report, err := t.complete(ctx, queue, o, records[i], args[i])
		return records[i], report, err
	}))
}

// enqueue sends n records, unless one cannot be built. Each record's report is told its result.
func (q *Queue) enqueue(ctx context.Context, n int, build func(i int) (_ *kgo.Record, report func(error), _ error)) (err error) {
	records, report := make([]*kgo.Record, n), make([]func(error), n)
	for i := range n {
		if records[i], report[i], err = build(i); err != nil {
			if n > 1 {
				err = fmt.Errorf("%w (at index %d)", err, i)
			}
			for _, unsent := range report[:i] {
				unsent(err)
			}
			return err
		}
	}
	errs := q.send(ctx, records)
	for i, err := range errs {
		report[i](err)
	}
	if slices.ContainsFunc(errs, func(err error) bool { return err != nil }) {
		return &EnqueueError{Errs: errs}
	}
	return nil
}

func idsIfSent(ids []string, err error) ([]string, error) {
	if _, partial := errors.AsType[*EnqueueError](err); err != nil && !partial {
		return nil, err
	}
	return ids, err
}

// Record builds the job's record without sending it, for an outbox or a
// transaction. It refuses one that is too large for the queue's client to send.
// The queue's hooks run, and are told the result at once.
func (t Task[T]) Record(ctx context.Context, queue *Queue, args T, opts ...EnqueueOption) (record *kgo.Record, id string, err error) {
	return t.Spec(args, opts...).Record(ctx, queue)
}

func (t Task[T]) complete(ctx context.Context, queue *Queue, o *enqueueOptions, record *kgo.Record, args T) (report func(error), err error) {
	if record.Value, err = t.encode(args); err != nil {
		return nil, err
	}
	if key := t.recordKey(args); key != nil && len(o.key) == 0 {
		record.Key = key
	}
	return queue.complete(ctx, record, t.kind, "")
}

func (t Task[T]) encode(args T) ([]byte, error) {
	value, err := t.codec.encode(args)
	if err != nil {
		return nil, fmt.Errorf("shareq: encode the arguments of %q: %w", t.kind, err)
	}
	return value, nil
}

// complete runs the hooks on a record that has its value, and seals it. The limits come last, because
// a worker counts the headers that hooks add.
func (q *Queue) complete(ctx context.Context, record *kgo.Record, kind, inheritedTenant string) (report func(error), err error) {
	report = q.runHooks(ctx, record)
	if q.keys != nil {
		err = q.seal(ctx, record, inheritedTenant)
	}
	if err == nil {
		err = wire.CheckLimits(record.Key, record.Value, record.Headers)
	}
	if err != nil {
		err = fmt.Errorf("shareq: job of kind %q: %w", kind, err)
		report(err)
		return nil, err
	}
	return report, nil
}

// EnqueueError says which jobs of a [Task.EnqueueMany] or [Queue.Send] were not confirmed.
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
