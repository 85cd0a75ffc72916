package timer

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
)

const (
	// windowTimers bounds a partition's timers that are fired and have no tombstone
	// yet, and so the duplicates after a crash.
	windowTimers = 128

	firingOverhead = 512 // what a timer that is being fired costs beside its bytes

	readBytes = 256 << 10

	// nearOffsets is how close records are if one fetch is to bring several batches.
	nearOffsets = 64
)

// maxCost leaves a quarter of firingRoom to others. Otherwise a large timer would
// wait for the tombstones of a partition that does not answer, and all others behind it.
func (o *Owner) maxCost() int64 { return o.firingBytes / 4 * 3 }

// cost returns what a timer takes of firingRoom. Two that are over maxCost never fit together.
func (o *Owner) cost(e indexEntry) int64 { return min(e.bytes()+firingOverhead, o.maxCost()) }

// fireDue is one round: it starts to fire timers that are due. Each takes a place in
// the window and its cost in bytes before its record is in memory.
func (p *partition) fireDue(ctx context.Context) error {
	due, err := p.takeDue(ctx)
	if err != nil {
		return err
	}
	unread := due[:0]
	for _, e := range due {
		if !p.isCached(e) {
			unread = append(unread, e)
		} else if err := p.fireCached(ctx, e); err != nil {
			return err
		}
	}
	slices.SortFunc(unread, func(a, b indexEntry) int { return cmp.Compare(a.offset, b.offset) })
	for len(unread) > 0 {
		n, err := p.fireUnread(ctx, unread)
		unread = unread[n:]
		if err != nil {
			p.putBack(unread...)
			return err
		}
	}
	return nil
}

// fireCached fails only if ctx ends.
func (p *partition) fireCached(ctx context.Context, e indexEntry) error {
	if err := p.window.Acquire(ctx, 1); err != nil {
		return err
	}
	if err := p.owner.firingRoom.Acquire(ctx, p.owner.cost(e)); err != nil {
		p.window.Release(1)
		return err
	}
	if raw := p.popCached(e); raw != nil {
		p.fire(ctx, e, raw)
		return nil
	}
	p.owner.firingRoom.Release(p.owner.cost(e))
	p.window.Release(1)
	p.putBack(e)
	return nil
}

// fireUnread fires the leading timers that one fetch brings, and returns their number.
func (p *partition) fireUnread(ctx context.Context, entries []indexEntry) (int, error) {
	// A partition whose window stays full must not hold the bytes that all share.
	if err := p.window.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	p.window.Release(1)

	offsets, fetchBytes, held := p.owner.planRead(entries)
	if err := p.owner.firingRoom.Acquire(ctx, held); err != nil {
		return 0, err
	}
	defer func() { p.owner.firingRoom.Release(held) }()
	records, err := p.log.Read(ctx, offsets, fetchBytes)
	if err != nil {
		return 0, err
	}
	if len(records) == 0 {
		return 0, fmt.Errorf("a fetch did not bring offset %d of partition %d", offsets[0], p.log.Number)
	}
	var needed int64
	for _, e := range entries[:len(records)] {
		needed += p.owner.cost(e)
	}
	p.owner.firingRoom.Release(held - needed)
	held = needed

	patience, cancel := context.WithTimeout(ctx, partlog.RetryPause)
	defer cancel()
	for i, raw := range records {
		e := entries[i]
		if raw == nil { // compacted, so a later record has replaced or deleted it
			p.forget(e)
			continue
		}
		if err := p.checkKey(e, raw); err != nil {
			return i, err
		}
		if p.window.Acquire(patience, 1) != nil {
			return i, ctx.Err()
		}
		held -= p.owner.cost(e)
		records[i] = nil
		p.fire(ctx, e, raw)
	}
	return len(records), nil
}

// planRead chooses the leading timers to read in one fetch. It returns their offsets,
// the size to ask for, and the cost of the timers and the response together.
func (o *Owner) planRead(entries []indexEntry) (offsets []int64, fetchBytes int32, cost int64) {
	limit := min(2*readBytes, o.firingBytes/8)
	for _, e := range entries {
		if len(offsets) > 0 && cost+o.cost(e) > limit {
			break
		}
		offsets = append(offsets, e.offset)
		cost += o.cost(e)
	}
	fetchBytes = 1 // one batch
	if len(offsets) > 2 && offsets[2]-offsets[0] < nearOffsets {
		// The records in between are taken to be of the same size.
		span := offsets[len(offsets)-1] - offsets[0] + 1
		fetchBytes = int32(min(span*entries[0].bytes(), limit, readBytes))
	}
	response := max(int64(fetchBytes), partlog.BatchBytes, entries[0].bytes())
	return offsets, fetchBytes, min(cost+response, o.maxCost())
}

// checkKey has the partition read again if a record is not the one that was indexed.
func (p *partition) checkKey(e indexEntry, raw *kgo.Record) error {
	if idOf(raw.Key) == e.id {
		return nil
	}
	err := fmt.Errorf("offset %d of partition %d has another key than before", e.offset, p.log.Number)
	p.log.Reread(err)
	return err
}
