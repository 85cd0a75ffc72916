package share

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"
)

// lockTable is the locks that a session holds in one partition. It decides what to
// acknowledge, and touches neither the network nor the clock.
type lockTable struct {
	topic     string
	topicID   string
	partition int32
	epoch     time.Time // zero of the consumer's clock
	mail      *mailbox
	tally     *Tally
	newest    atomic.Int64 // the highest offset acquired

	held []*Lock // by offset; ended ones linger until the next sweep

	// parts are the halves of lists that the broker refused. It refuses a whole list
	// for one bad offset and does not say which, so halving finds it.
	parts    [][]*Lock
	partTurn bool

	// writeFailed means that the broker could not store the last acknowledgements. That fails
	// the renewals in their list too, so those get one of their own.
	writeFailed bool
}

// entry is a lock and what was sent for it.
type entry struct {
	lock *Lock
	ack  Ack
}

// Tally counts what has become of acknowledgements and locks.
type Tally struct {
	Confirmed, Failed [Renew + 1]int // by Ack
	Lost              int            // locks on records, settled or not, that ended unconfirmed
}

// add takes new locks, which ascend by offset.
func (t *lockTable) add(locks []*Lock) {
	if len(locks) == 0 {
		return
	}
	overlaps := len(t.held) > 0 && locks[0].first <= t.held[len(t.held)-1].last
	if overlaps {
		// The broker knows no deliveries apart: a late acknowledgement on the old would settle the new.
		for _, old := range t.held {
			i, _ := slices.BinarySearchFunc(locks, old.first, func(l *Lock, offset int64) int { return cmp.Compare(l.last, offset) })
			if i < len(locks) && locks[i].first <= old.last {
				t.lose(old)
			}
		}
		t.sweep()
	}
	t.held = append(t.held, locks...)
	if overlaps {
		slices.SortFunc(t.held, func(a, b *Lock) int { return cmp.Compare(a.first, b.first) })
	}
	t.newest.Store(max(t.newest.Load(), locks[len(locks)-1].last))
}

func (t *lockTable) sweep() {
	t.held = slices.DeleteFunc(t.held, func(l *Lock) bool { return l.state.Load() != held })
}

func (t *lockTable) lose(l *Lock) {
	if l.end(lost) && l.hasRecord() {
		t.tally.Lost++
		if ack := l.ack(); ack != Renew {
			t.tally.Failed[ack]++
		}
	}
}

func (t *lockTable) loseAll() {
	for _, l := range t.held {
		t.lose(l)
	}
	t.held, t.parts = nil, nil
}

// expire gives up the locks that have run out, which would sink any list.
func (t *lockTable) expire(now time.Duration) {
	for _, l := range t.held {
		if l.expires.Load() <= int64(now) {
			t.lose(l)
		}
	}
	t.sweep()
}

// fresh lists the acknowledgements, and a renewal for each lock taken before renewBefore.
func (t *lockTable) fresh(renewBefore time.Duration) []entry {
	var list []entry
	for i := 0; i < len(t.held); i++ {
		l := t.held[i]
		if l.settleWhole {
			if n := t.leftOut(t.held[i:], renewBefore); n > 0 {
				i += n - 1
				continue
			}
		}
		if ack := l.ack(); !l.inPart && (ack != Renew || l.lockedAt < renewBefore) {
			if list == nil {
				list = make([]entry, 0, len(t.held)-i)
			}
			list = append(list, entry{l, ack})
		}
	}
	return list
}

// leftOut returns how many records to leave out of a list, given those from the start
// of a range on. Once a range is settled in part, the broker tracks each of its offsets with a
// timer of its own, which doubles its work. So an unfinished range misses one request.
func (t *lockTable) leftOut(from []*Lock, renewBefore time.Duration) int {
	n, settled, pressing := 0, 0, false
	for ; n < len(from) && (n == 0 || from[n].inRange); n++ {
		l := from[n]
		ack := l.ack()
		if ack != Renew {
			settled++
		}
		pressing = pressing || ack == Release || l.waiter.Load() != nil || l.lockedAt < renewBefore
	}
	if settled == 0 && !pressing {
		return n
	}
	from[0].settleWhole = false
	if settled == n || pressing {
		return 0
	}
	t.mail.post(false)
	return n
}

// next is fresh, but takes turns with the parts so that neither starves.
func (t *lockTable) next(renewBefore time.Duration) []entry {
	if t.writeFailed {
		t.writeFailed = false
		var renewals []entry
		for _, l := range t.held {
			if l.lockedAt < renewBefore {
				renewals = append(renewals, entry{l, Renew})
			}
		}
		if len(renewals) > 0 {
			return renewals
		}
	}
	t.partTurn = !t.partTurn
	if len(t.parts) == 0 || !t.partTurn {
		if list := t.fresh(renewBefore); len(list) > 0 {
			return list
		}
	}
	var list []entry
	for len(list) == 0 && len(t.parts) > 0 {
		// The oldest part is the largest, so most good records are through early.
		for _, l := range t.parts[0] {
			if l.inPart = false; l.state.Load() == held {
				list = append(list, entry{l, l.ack()})
			}
		}
		t.parts = t.parts[1:]
	}
	return list
}

// confirm records that the broker took a list that was sent at sentAt.
func (t *lockTable) confirm(list []entry, sentAt, lock time.Duration) {
	for _, e := range list {
		t.tally.Confirmed[e.ack]++
		if e.ack == Renew {
			e.lock.extend(sentAt, lock)
		} else {
			e.lock.end(confirmed)
		}
	}
	t.sweep()
}

// refuse records that the broker found a record in the list that is not ours.
func (t *lockTable) refuse(list []entry) {
	if len(list) == 1 {
		if list[0].ack == Renew {
			t.tally.Failed[Renew]++
		}
		t.lose(list[0].lock)
		t.sweep()
		return
	}
	locks := make([]*Lock, len(list))
	for i, e := range list {
		e.lock.inPart, locks[i] = true, e.lock
	}
	t.parts = append(t.parts, locks[:len(list)/2], locks[len(list)/2:])
}

// oldestLock returns when the lock that ends first was taken.
func (t *lockTable) oldestLock() (at time.Duration, ok bool) {
	for _, l := range t.held {
		if !ok || l.lockedAt < at {
			at, ok = l.lockedAt, true
		}
	}
	return at, ok
}

// span returns how much of the window the held records are known to pin.
func (t *lockTable) span() int64 {
	if len(t.held) == 0 {
		return 0
	}
	return t.newest.Load() - t.held[0].first + 1
}

// ackRange is consecutive offsets with one acknowledgement.
type ackRange struct {
	first, last int64
	ack         Ack
}

func coalesce(list []entry) []ackRange {
	var ranges []ackRange
	for _, e := range list {
		if n := len(ranges) - 1; n >= 0 && ranges[n].ack == e.ack && ranges[n].last+1 == e.lock.first {
			ranges[n].last = e.lock.last
		} else {
			ranges = append(ranges, ackRange{e.lock.first, e.lock.last, e.ack})
		}
	}
	return ranges
}
