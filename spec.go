package shareq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Spec is a job that has yet to be enqueued: its kind, its encoded arguments and its
// options. Make one with [Task.Spec].
type Spec struct {
	specMark //nolint:unused // package step knows a spec by it

	kind  string
	value []byte
	opts  []EnqueueOption
	err   error
	made  bool
	then  []Spec // the later links, none of which has any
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

// Then returns a chain: next is enqueued, to the same queue and group, once s and all that
// already follows it have succeeded. If a link ends in any other way, so does the chain.
//
// A later link without an [ID] has the first's, "/then/" and its number, from 1. The later
// links travel in the first's headers, so they have about 45 KiB together. A chain is refused
// whole if a link is bad, or could not start before its [Deadline].
func (s Spec) Then(next Spec) Spec {
	s.then = slices.Concat(s.then, next.chain())
	return s
}

// chain returns the links, each by itself.
func (s Spec) chain() []Spec {
	later := s.then
	s.then = nil
	return append([]Spec{s}, later...)
}

// size is about the bytes of the spec's record.
func (s Spec) size() int {
	size := len(s.value)
	for _, link := range s.then {
		size += len(link.value)
	}
	return size
}

// Send enqueues jobs of any kinds, each with its own options, and returns their ids in
// order. If a spec is bad, nothing is sent. If only some jobs may have arrived, the error
// is an [*EnqueueError]. A spec can be sent again, as a new job unless it has an [ID].
func (q *Queue) Send(ctx context.Context, specs ...Spec) (ids []string, err error) {
	ids = make([]string, len(specs))
	var defaultID string
	if len(specs) == 1 {
		defaultID = string(q.ids.next())
	}
	err = q.enqueue(ctx, len(specs), func(i int) (record *kgo.Record, report func(error), err error) {
		record, ids[i], report, err = specs[i].build(ctx, q, defaultID, batchPlace{})
		return record, report, err
	})
	return idsIfSent(ids, err)
}

// Record builds the job's record without sending it, as [Task.Record] does.
func (s Spec) Record(ctx context.Context, queue *Queue) (record *kgo.Record, id string, err error) {
	record, id, report, err := s.build(ctx, queue, "", batchPlace{})
	if err != nil {
		return nil, "", err
	}
	err = queue.checkSize(record)
	report(err)
	if err != nil {
		return nil, "", err
	}
	record.Key, record.Value = slices.Clone(record.Key), slices.Clone(record.Value) // they are the id header's bytes, and the spec's
	return record, id, nil
}

func (s Spec) options() (*enqueueOptions, error) {
	switch {
	case !s.made:
		return nil, errors.New("shareq: the spec is empty; make one with Task.Spec")
	case s.err != nil:
		return nil, s.err
	}
	o, err := applyEnqueueOptions(s.opts)
	if err != nil {
		return nil, fmt.Errorf("%w, in a job of kind %q", err, s.kind)
	}
	return o, nil
}

// build returns the record of a job or a chain, once the hooks have seen
// each link. Without an ID option the job has defaultID, or else a random one.
func (s Spec) build(
	ctx context.Context, queue *Queue, defaultID string, place batchPlace,
) (_ *kgo.Record, id string, report func(error), err error) {
	o, err := s.options()
	if err != nil {
		return nil, "", nil, err
	}
	o.id, o.headers = cmp.Or(o.id, defaultID), append(o.headers, place.headers()...)
	record, id := s.newRecord(queue, o)
	report, err = queue.complete(ctx, record, s.kind, queue.parentTenant)
	if err == nil && len(s.then) > 0 {
		c := chainBuilder{queue: queue, first: record, firstID: id, place: place, earliest: o.at, reports: []func(error){report}}
		c.tenant = tenantOf(record)
		report, err = c.addLinks(ctx, s.then)
	}
	return record, id, report, err
}

func (s Spec) newRecord(queue *Queue, o *enqueueOptions) (*kgo.Record, string) {
	records, ids := o.newRecords(queue.name, s.kind, 1)
	records[0].Value = s.value
	if len(queue.hooks) > 0 { // a hook may change it
		records[0].Value = slices.Clone(s.value)
	}
	return records[0], ids[0]
}
