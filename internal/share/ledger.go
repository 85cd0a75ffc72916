package share

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"
)

// ledger is the locks that a session holds in one partition. It decides what to
// acknowledge, and touches neither the network nor the clock.
type ledger struct {
	epoch  time.Time // zero of the consumer's clock
	mail   *mailbox
	tally  *Tally
	newest atomic.Int64 // the highest offset acquired

	held []*Record // by offset; ended ones linger until the next sweep

	// parts are the halves of lists that the broker refused. It refuses a whole list
	// for one bad offset and does not say which, so halving finds it.
	parts    [][]*Record
	partTurn bool

	// writeFailed means that the broker could not store the last verdicts. That fails
	// the renewals in their list too, so those get one of their own.
	writeFailed bool

	batches batchCache
}

// entry is a record and what was sent for it.
type entry struct {
	record *Record
	ack    Ack
}

// Tally counts what has become of acknowledgements and locks.
type Tally struct {
	Confirmed, Failed [Renew + 1]int // by Ack
	Lost              int            // locks on records, settled or not, that ended unconfirmed
}

// add takes newly acquired records, which ascend by offset.
func (l *ledger) add(records []*Record) {
	if len(records) == 0 {
		return
	}
	overlaps := len(l.held) > 0 && records[0].first <= l.held[len(l.held)-1].last
	if overlaps {
		// The broker knows no deliveries apart: a late verdict on the old would settle the new.
		for _, old := range l.held {
			i, _ := slices.BinarySearchFunc(records, old.first, func(r *Record, offset int64) int { return cmp.Compare(r.last, offset) })
			if i < len(records) && records[i].first <= old.last {
				l.lose(old)
			}
		}
		l.sweep()
	}
	l.held = append(l.held, records...)
	if overlaps {
		slices.SortFunc(l.held, func(a, b *Record) int { return cmp.Compare(a.first, b.first) })
	}
	l.newest.Store(max(l.newest.Load(), records[len(records)-1].last))
}

func (l *ledger) sweep() {
	l.held = slices.DeleteFunc(l.held, func(r *Record) bool { return r.state.Load() != held })
}

func (l *ledger) lose(r *Record) {
	if r.end(lost) && r.Record != nil {
		l.tally.Lost++
		if ack := r.ack(); ack != Renew {
			l.tally.Failed[ack]++
		}
	}
}

func (l *ledger) loseAll() {
	for _, r := range l.held {
		l.lose(r)
	}
	l.held, l.parts = nil, nil
}

// expire gives up the locks that have run out, which would sink any list.
func (l *ledger) expire(now time.Duration) {
	for _, r := range l.held {
		if r.expires.Load() <= int64(now) {
			l.lose(r)
		}
	}
	l.sweep()
}

// fresh lists the verdicts, and a renewal for each lock taken before renewBefore.
func (l *ledger) fresh(renewBefore time.Duration) []entry {
	var list []entry
	for i := 0; i < len(l.held); i++ {
		r := l.held[i]
		if r.patient {
			if n := l.sitsOut(l.held[i:], renewBefore); n > 0 {
				i += n - 1
				continue
			}
		}
		if ack := r.ack(); !r.inPart && (ack != Renew || r.lockedAt < renewBefore) {
			if list == nil {
				list = make([]entry, 0, len(l.held)-i)
			}
			list = append(list, entry{r, ack})
		}
	}
	return list
}

// sitsOut returns how many records to leave out of a list, given those from a patient
// one on. Once a range is settled in part, the broker tracks each of its offsets with a
// timer of its own, which doubles its work. So an unfinished range misses one request.
func (l *ledger) sitsOut(from []*Record, renewBefore time.Duration) int {
	n, settled, pressing := 0, 0, false
	for ; n < len(from) && (n == 0 || from[n].inRange); n++ {
		r := from[n]
		ack := r.ack()
		if ack != Renew {
			settled++
		}
		pressing = pressing || ack == Release || r.waiter.Load() != nil || r.lockedAt < renewBefore
	}
	if settled == 0 && !pressing {
		return n
	}
	from[0].patient = false
	if settled == n || pressing {
		return 0
	}
	l.mail.post(false)
	return n
}

// next is fresh, but takes turns with the parts so that neither starves.
func (l *ledger) next(renewBefore time.Duration) []entry {
	if l.writeFailed {
		l.writeFailed = false
		var renewals []entry
		for _, r := range l.held {
			if r.lockedAt < renewBefore {
				renewals = append(renewals, entry{r, Renew})
			}
		}
		if len(renewals) > 0 {
			return renewals
		}
	}
	l.partTurn = !l.partTurn
	if len(l.parts) == 0 || !l.partTurn {
		if list := l.fresh(renewBefore); len(list) > 0 {
			return list
		}
	}
	var list []entry
	for len(list) == 0 && len(l.parts) > 0 {
		// The oldest part is the largest, so most good records are through early.
		for _, r := range l.parts[0] {
			if r.inPart = false; r.state.Load() == held {
				list = append(list, entry{r, r.ack()})
			}
		}
		l.parts = l.parts[1:]
	}
	return list
}

// confirm records that the broker took a list that was sent at sentAt.
func (l *ledger) confirm(list []entry, sentAt, lock time.Duration) {
	for _, e := range list {
		l.tally.Confirmed[e.ack]++
		if e.ack == Renew {
			e.record.lock(sentAt, lock)
		} else {
			e.record.end(confirmed)
		}
	}
	l.sweep()
}

// refuse records that the broker found a record in the list that is not ours.
func (l *ledger) refuse(list []entry) {
	if len(list) == 1 {
		if list[0].ack == Renew {
			l.tally.Failed[Renew]++
		}
		l.lose(list[0].record)
		l.sweep()
		return
	}
	records := make([]*Record, len(list))
	for i, e := range list {
		e.record.inPart, records[i] = true, e.record
	}
	l.parts = append(l.parts, records[:len(list)/2], records[len(list)/2:])
}

// oldestLock returns when the lock that ends first was taken.
func (l *ledger) oldestLock() (at time.Duration, ok bool) {
	for _, r := range l.held {
		if !ok || r.lockedAt < at {
			at, ok = r.lockedAt, true
		}
	}
	return at, ok
}

// span returns how much of the window the held records are known to pin.
func (l *ledger) span() int64 {
	if len(l.held) == 0 {
		return 0
	}
	return l.newest.Load() - l.held[0].first + 1
}

// ackRange is consecutive offsets with one acknowledgement.
type ackRange struct {
	first, last int64
	ack         Ack
}

func coalesce(list []entry) []ackRange {
	var ranges []ackRange
	for _, e := range list {
		if n := len(ranges) - 1; n >= 0 && ranges[n].ack == e.ack && ranges[n].last+1 == e.record.first {
			ranges[n].last = e.record.last
		} else {
			ranges = append(ranges, ackRange{e.record.first, e.record.last, e.ack})
		}
	}
	return ranges
}
