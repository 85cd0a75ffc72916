package partlog

import (
	"container/list"
	"context"
	"time"
)

const (
	// BatchBytes bounds what a Writer has unconfirmed in one partition, and so a
	// batch: to read one record again is to fetch its whole batch. A larger record
	// travels alone. kgo's own limit on batches would refuse it.
	BatchBytes = 64 << 10

	recordOverhead = 16

	// skipSilence is how long a partition may owe an answer and still be chosen for AnyPartition.
	skipSilence = time.Second
)

// pending is a write that has not been confirmed.
type pending struct {
	Write
	ctx      context.Context
	unwatch  func() bool // stops watching ctx
	sequence uint64

	queue   *list.List // where it waits, or nil
	element *list.Element

	ended bool // Done has been called, or is about to be
	err   error
}

func (p *pending) bytes() int { return p.Size + recordOverhead }

func (p *pending) enqueue(queue *list.List) { p.queue, p.element = queue, queue.PushBack(p) }

func (p *pending) dequeue() {
	if p.queue != nil {
		p.queue.Remove(p.element)
		p.queue, p.element = nil, nil
	}
}

// first returns the oldest write of a queue, or nil.
func first(queue *list.List) *pending {
	if queue.Len() == 0 {
		return nil
	}
	return queue.Front().Value.(*pending)
}

// allowance bounds bytes in flight. When it is unused, a record of any size fits.
type allowance struct{ used, limit int }

func (a *allowance) fits(bytes int) bool { return a.used == 0 || a.used+bytes <= a.limit }

// outlet is the writes to one partition.
type outlet struct {
	partition int32
	waiting   list.List
	inFlight  allowance
	heard     time.Time // the last answer, or the start of the wait for one
}

// silence returns how long the partition has owed an answer.
func (o *outlet) silence() time.Duration {
	if o.inFlight.used == 0 {
		return 0
	}
	return time.Since(o.heard)
}

// queues decides which write goes to kgo next. It does no I/O and has no lock.
type queues struct {
	partitions int // that the topic had when first asked; 0 until then
	outlets    []*outlet
	unrouted   list.List // while the number of partitions is unknown
	anywhere   list.List
	turn       int

	// Records that travel alone have an allowance of their own, so that a few of
	// them on a partition that does not answer hold up no small ones elsewhere.
	small, large allowance
}

func (q *queues) add(p *pending) {
	switch {
	case q.partitions == 0:
		p.enqueue(&q.unrouted)
	case p.Partition == AnyPartition:
		p.enqueue(&q.anywhere)
	case p.Partition == KeyPartition:
		p.enqueue(&q.outlet(PartitionOf(p.Key, q.partitions)).waiting)
	default:
		p.enqueue(&q.outlet(p.Partition).waiting)
	}
}

func (q *queues) setPartitions(count int) {
	q.partitions = count
	for q.unrouted.Len() > 0 {
		p := first(&q.unrouted)
		p.dequeue()
		q.add(p)
	}
}

func (q *queues) outlet(partition int32) *outlet {
	for len(q.outlets) <= int(partition) {
		q.outlets = append(q.outlets, &outlet{partition: int32(len(q.outlets)), inFlight: allowance{limit: BatchBytes}})
	}
	return q.outlets[partition]
}

func (q *queues) allowanceFor(bytes int) *allowance {
	if bytes > BatchBytes {
		return &q.large
	}
	return &q.small
}

// next returns the write that may be sent now, and where to; or nil.
func (q *queues) next() (*pending, *outlet) {
	for _, shared := range []*allowance{&q.small, &q.large} {
		// Only the oldest is tried, or smaller ones could pass it for ever.
		if p, to := q.oldest(shared); p != nil && shared.fits(p.bytes()) {
			return p, to
		}
	}
	return nil, nil
}

// oldest returns the oldest write of an allowance whose partition has room for it.
func (q *queues) oldest(shared *allowance) (oldest *pending, to *outlet) {
	if p := first(&q.anywhere); p != nil && q.allowanceFor(p.bytes()) == shared {
		if to = q.choose(p.bytes()); to != nil {
			oldest = p
		}
	}
	for _, o := range q.outlets {
		p := first(&o.waiting)
		if p == nil || q.allowanceFor(p.bytes()) != shared || !o.inFlight.fits(p.bytes()) {
			continue
		}
		if oldest == nil || p.sequence < oldest.sequence {
			oldest, to = p, o
		}
	}
	return oldest, to
}

// choose returns the next partition in turn that has room and answers, or nil.
func (q *queues) choose(bytes int) *outlet {
	for i := range q.partitions {
		o := q.outlet(int32((q.turn + i) % q.partitions))
		if o.inFlight.fits(bytes) && o.silence() < skipSilence {
			return o
		}
	}
	return nil
}

// sent counts a write as in flight.
func (q *queues) sent(p *pending, to *outlet) {
	p.dequeue()
	if to.inFlight.used == 0 {
		to.heard = time.Now()
	}
	to.inFlight.used += p.bytes()
	q.allowanceFor(p.bytes()).used += p.bytes()
	q.turn = int(to.partition) + 1
}

// answered undoes sent.
func (q *queues) answered(p *pending, from *outlet) {
	from.heard = time.Now()
	from.inFlight.used -= p.bytes()
	q.allowanceFor(p.bytes()).used -= p.bytes()
}

// all returns every queue.
func (q *queues) all() []*list.List {
	all := []*list.List{&q.unrouted, &q.anywhere}
	for _, o := range q.outlets {
		all = append(all, &o.waiting)
	}
	return all
}
