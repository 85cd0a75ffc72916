package shareq

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Spec is a job that has yet to be enqueued: its kind, its encoded arguments and its
// options. Make one with [Task.Spec].
type Spec struct {
	kind  string
	value []byte
	opts  []EnqueueOption
	err   error
	made  bool
}

// Spec describes a job for [Queue.Send], which reports any error in it. The arguments
// are encoded now; [After] counts from the sending.
func (t Task[T]) Spec(args T, opts ...EnqueueOption) Spec {
	value, err := t.encode(args)
	if key := t.recordKey(args); key != nil {
		opts = append([]EnqueueOption{Key(string(key))}, opts...)
	}
	return Spec{kind: t.kind, value: value, opts: slices.Clone(opts), err: err, made: true}
}

// Send enqueues jobs of any kinds, each with its own options, and returns their ids in
// order. If a spec is bad, nothing is sent. If only some jobs may have arrived, the error
// is an [*EnqueueError]. A spec can be sent again, as a new job unless it has an [ID].
func (q *Queue) Send(ctx context.Context, specs ...Spec) (ids []string, err error) {
	ids = make([]string, len(specs))
	err = q.enqueue(ctx, len(specs), func(i int) (record *kgo.Record, report func(error), err error) {
		if record, ids[i], err = specs[i].newRecord(q); err == nil {
			report, err = q.complete(ctx, record, specs[i].kind)
		}
		return record, report, err
	})
	return idsIfSent(ids, err)
}

func (s Spec) newRecord(queue *Queue) (*kgo.Record, string, error) {
	switch {
	case !s.made:
		return nil, "", errors.New("shareq: the spec is empty; make one with Task.Spec")
	case s.err != nil:
		return nil, "", s.err
	}
	o, err := applyEnqueueOptions(s.opts)
	if err != nil {
		return nil, "", fmt.Errorf("%w, in a job of kind %q", err, s.kind)
	}
	records, ids := o.newRecords(queue.name, s.kind, 1)
	records[0].Value = s.value
	if len(queue.hooks) > 0 { // a hook may change it
		records[0].Value = slices.Clone(s.value)
	}
	return records[0], ids[0], nil
}
