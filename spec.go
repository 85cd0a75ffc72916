package shareq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

// Spec is a job that has yet to be enqueued: its kind, its encoded arguments and its
// options. Make one with [Task.Spec].
type Spec struct {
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
// links travel in the first's headers, so they have about 45 KiB together.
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
	err = q.enqueue(ctx, len(specs), func(i int) (record *kgo.Record, report func(error), err error) {
		record, ids[i], report, err = specs[i].build(ctx, q, "", nil)
		return record, report, err
	})
	return idsIfSent(ids, err)
}

// Record builds the job's record without sending it, as [Task.Record] does.
func (s Spec) Record(ctx context.Context, queue *Queue) (record *kgo.Record, id string, err error) {
	record, id, report, err := s.build(ctx, queue, "", nil)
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

// build returns the record of a job or a chain, with further headers, once the hooks have seen
// each link. Without an ID option the job has defaultID, or else a random one.
func (s Spec) build(ctx context.Context, queue *Queue, defaultID string, headers []kgo.RecordHeader) (_ *kgo.Record, id string, report func(error), err error) {
	o, err := s.options()
	if err != nil {
		return nil, "", nil, err
	}
	o.id, o.headers = cmp.Or(o.id, defaultID), append(o.headers, headers...)
	record, id := s.newRecord(queue, o)
	report, err = queue.complete(ctx, record, s.kind)
	if err == nil && len(s.then) > 0 {
		report, err = s.addLinks(ctx, queue, record, id, report)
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

// addLinks returns a report for all links. After an error, they have had theirs.
func (s Spec) addLinks(ctx context.Context, queue *Queue, first *kgo.Record, firstID string, reportFirst func(error)) (report func(error), err error) {
	reports := []func(error){reportFirst}
	report = func(err error) {
		for _, each := range reports {
			each(err)
		}
	}
	for i, link := range s.then {
		header, reportLink, err := link.asHeader(ctx, queue, firstID+"/then/"+strconv.Itoa(i+1))
		if err != nil {
			report(err)
			return nil, err
		}
		first.Headers, reports = append(first.Headers, header), append(reports, reportLink)
	}
	if err := wire.CheckLimits(first.Key, first.Value, first.Headers); err != nil {
		err = fmt.Errorf("shareq: a chain's later links travel in the first's headers, so keep their arguments small: %w", err)
		report(err)
		return nil, err
	}
	return report, nil
}

func (s Spec) asHeader(ctx context.Context, queue *Queue, defaultID string) (_ kgo.RecordHeader, report func(error), err error) {
	o, err := s.options()
	if err != nil {
		return kgo.RecordHeader{}, nil, err
	}
	if o.id = cmp.Or(o.id, defaultID); len(o.id) > wire.MaxNameBytes {
		return kgo.RecordHeader{}, nil, fmt.Errorf("shareq: the id of a chain's first job is too long to make that of %q from it; give the link an ID", s.kind)
	}
	if o.after > 0 {
		o.headers = slices.DeleteFunc(o.headers, func(h kgo.RecordHeader) bool { return h.Key == wire.HeaderAt })
	}
	record, _ := s.newRecord(queue, o)
	if report, err = queue.complete(ctx, record, s.kind); err != nil {
		return kgo.RecordHeader{}, nil, err
	}
	return wire.LinkHeader(record, o.after), report, nil
}
