package partlog

import (
	"bytes"
	"container/list"
	"context"
	"time"
)

const (
	// BatchBytes bounds what a Writer has unconfirmed in one partition, and so a
	// batch: to read one record again is to fetch its whole batch. A larger record
	// travels alone. kgo's own limit on batches would refuse it.
	BatchBytes = 64 << 10

	// floodBytes in flight are more than a burst, whose jobs should spread to all workers at once.
	floodBytes = 8 << 10

	recordOverhead = 16

	// skipSilence is how long a partition may owe an answer and still be chosen for AnyPartition.
	skipSilence = time.Second

	// holdSilence is how long a partition may owe an answer and still be sent more. What kgo has been
	// given lands whenever the partition is back, so later writes wait where they can still be dropped.
	holdSilence = 3 * time.Second
)

// pending is a write that has not been confirmed.
type pending struct {
	Write
	ctx        context.Context
	group      *cancelGroup // nil if ctx never ends
	place      int          // in the group
	sequence   uint64
	afterFlush uint64 // the number of the last before it went to kgo

	queue   *list.List // where it waits, or nil
	element *list.Element

	alone bool // the broker has refused it in a batch, so it is sent in one of its own
	ended bool // Done has been called, or is about to be
	err   error
}

// bytes is what the write takes of the budgets.
func (p *pending) bytes() int {
	if p.alone {
		return BatchBytes
	}
	return p.Size + recordOverhead
}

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

// budget bounds bytes in flight. When it is unused, a record of any size fits.
type budget struct{ used, limit int }

func (b *budget) fits(bytes int) bool { return b.used == 0 || b.used+bytes <= b.limit }

// partitionQueue is the writes to one partition.
type partitionQueue struct {
	partition int32
	waiting   list.List
	inFlight  budget
	heard     time.Time // the last answer, or the start of the wait for one
}

// silence returns how long the partition has owed an answer.
func (pq *partitionQueue) silence() time.Duration {
	if pq.inFlight.used == 0 {
		return 0
	}
	return time.Since(pq.heard)
}

// queues decides which write goes to kgo next. It does no I/O and has no lock.
type queues struct {
	partitions  int // that the topic had when first asked; 0 until then
	byPartition []*partitionQueue
	unrouted    list.List // while the number of partitions is unknown
	anywhere    list.List
	turn        int // the partition to try first for AnyPartition
	turnBytes   int // that it has been sent in this turn

	// Records that travel alone have a budget of their own, so that a few of
	// them on a partition that does not answer hold up no small ones elsewhere.
	small, large budget
}

func (q *queues) add(p *pending) {
	switch {
	case q.partitions == 0:
		p.enqueue(&q.unrouted)
	case p.Partition == AnyPartition:
		p.enqueue(&q.anywhere)
	case p.Partition == KeyPartition:
		p.enqueue(&q.of(PartitionOf(p.Key, q.partitions)).waiting)
	default:
		p.enqueue(&q.of(p.Partition).waiting)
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

func (q *queues) of(partition int32) *partitionQueue {
	for len(q.byPartition) <= int(partition) {
		q.byPartition = append(q.byPartition, &partitionQueue{partition: int32(len(q.byPartition)), inFlight: budget{limit: BatchBytes}})
	}
	return q.byPartition[partition]
}

func (q *queues) budgetFor(bytes int) *budget {
	if bytes > BatchBytes {
		return &q.large
	}
	return &q.small
}

// next returns the write that may be sent now, and where to; or nil.
func (q *queues) next() (*pending, *partitionQueue) {
	for _, shared := range []*budget{&q.small, &q.large} {
		// Only the oldest is tried, or smaller ones could pass it for ever.
		if p, to := q.oldest(shared); p != nil && shared.fits(p.bytes()) {
			return p, to
		}
	}
	return nil, nil
}

// oldest returns the oldest write of a budget whose partition has room for it.
func (q *queues) oldest(shared *budget) (oldest *pending, to *partitionQueue) {
	if p := first(&q.anywhere); p != nil && q.budgetFor(p.bytes()) == shared {
		if to = q.choose(p.bytes()); to != nil {
			oldest = p
		}
	}
	for _, pq := range q.byPartition {
		p := first(&pq.waiting)
		if p == nil || q.budgetFor(p.bytes()) != shared || !pq.inFlight.fits(p.bytes()) || pq.silence() >= holdSilence {
			continue
		}
		if oldest == nil || p.sequence < oldest.sequence {
			oldest, to = p, pq
		}
	}
	return oldest, to
}

// choose returns the next partition in turn that has room and answers, or nil.
func (q *queues) choose(bytes int) *partitionQueue {
	for i := range q.partitions {
		pq := q.of(int32((q.turn + i) % q.partitions))
		if pq.inFlight.fits(bytes) && pq.silence() < skipSilence {
			return pq
		}
	}
	return nil
}

// sent counts a write as in flight.
func (q *queues) sent(p *pending, to *partitionQueue) {
	p.dequeue()
	if to.inFlight.used == 0 {
		to.heard = time.Now()
	}
	to.inFlight.used += p.bytes()
	q.budgetFor(p.bytes()).used += p.bytes()
	if p.Partition == AnyPartition {
		q.noteTurn(int(to.partition), p.bytes())
	}
}

// noteTurn lets a partition keep its turn in a flood, until it has had a batch. Brokers
// and their replicas work for each partition of a request, however few its records: see bench's workload "retry".
func (q *queues) noteTurn(partition, bytes int) {
	if partition != q.turn%q.partitions {
		q.turnBytes = 0
	}
	q.turn, q.turnBytes = partition, q.turnBytes+bytes
	if q.small.used < floodBytes || q.turnBytes >= BatchBytes {
		q.turn, q.turnBytes = partition+1, 0
	}
}

// answered undoes sent.
func (q *queues) answered(p *pending, from *partitionQueue) {
	from.heard = time.Now()
	from.inFlight.used -= p.bytes()
	q.budgetFor(p.bytes()).used -= p.bytes()
}

// retryAlone queues an answered write again, ahead of those that were started after it.
func (pq *partitionQueue) retryAlone(p *pending) {
	p.alone = true
	later := pq.waiting.Front()
	for later != nil && later.Value.(*pending).sequence < p.sequence {
		later = later.Next()
	}
	p.enqueue(&pq.waiting)
	if later != nil {
		pq.waiting.MoveBefore(p.element, later)
	}
}

// replacedBy returns the retries that a later write of their key has overtaken.
func (pq *partitionQueue) replacedBy(written *pending) (replaced []*pending) {
	if written.Partition == AnyPartition { // its key stands for no state
		return nil
	}
	for e := pq.waiting.Front(); e != nil && e.Value.(*pending).sequence < written.sequence; e = e.Next() {
		if p := e.Value.(*pending); bytes.Equal(p.Key, written.Key) {
			replaced = append(replaced, p)
		}
	}
	return replaced
}

// all returns every queue.
func (q *queues) all() []*list.List {
	all := []*list.List{&q.unrouted, &q.anywhere}
	for _, pq := range q.byPartition {
		all = append(all, &pq.waiting)
	}
	return all
}
