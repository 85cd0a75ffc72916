package share

import (
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq/internal/wire"
)

// Ack is a type of acknowledgement, numbered as on the wire.
type Ack int8

// The acknowledgements. A consumer sends Gap and Renew by itself.
const (
	Gap Ack = iota
	Accept
	Release
	Reject
	Renew
)

func (a Ack) String() string { return [...]string{"gap", "accept", "release", "reject", "renew"}[a] }

// The states of a lock.
const (
	held int32 = iota
	confirmed
	lost
)

// Lock is the lock on one delivery of a record, renewed until it is settled. It
// does not lead to the record's bytes, so a slow job's lock keeps none alive.
type Lock struct {
	table       *lockTable
	first, last int64         // differ only for offsets that have no record
	lockedAt    time.Duration // on the consumer's clock; never later than the broker's
	deliveries  int16         // 0 for offsets that have no record
	inPart      bool          // waits in one of the table's parts
	inRange     bool          // follows a lock of the same acquired range
	settleWhole bool          // begins a range that should be settled whole

	expires atomic.Int64
	chosen  atomic.Int32 // the Ack plus one, so that zero is none
	state   atomic.Int32
	waiter  atomic.Pointer[func(confirmed bool)]
}

// Position returns where the record stands.
func (l *Lock) Position() wire.Position {
	return wire.Position{Topic: l.table.topic, Partition: l.table.partition, Offset: l.first}
}

// TopicID returns the id of the record's topic.
func (l *Lock) TopicID() string { return l.table.topicID }

// Deliveries returns how often the broker has handed the record out, this time included.
func (l *Lock) Deliveries() int { return int(l.deliveries) }

// Remaining returns how long the lock lasts without a renewal, or 0 if it has ended.
// The broker cannot be asked: it confirms acknowledgements of records long gone.
func (l *Lock) Remaining(now time.Time) time.Duration {
	if l.state.Load() != held {
		return 0
	}
	return max(time.Duration(l.expires.Load())-now.Sub(l.table.epoch), 0)
}

// Behind returns how many offsets the partition is known to have delivered past the record.
func (l *Lock) Behind() int64 { return l.table.newest.Load() - l.last }

// Settle sends Accept, Release or Reject soon. Renew keeps the lock until the consumer
// stops, and then lets it run out instead of releasing it. Only the first call counts.
func (l *Lock) Settle(ack Ack) {
	if l.chosen.CompareAndSwap(0, int32(ack)+1) {
		l.table.mail.post(ack == Release)
	}
}

// SettleThen is Settle without delay, and may be called once. It calls done on another
// goroutine when the broker has confirmed it or the lock is lost. done must not block.
func (l *Lock) SettleThen(ack Ack, done func(confirmed bool)) {
	l.waiter.Store(&done)
	l.Settle(ack)
	l.table.mail.post(true)
	if l.state.Load() != held {
		go l.notify()
	}
}

// ack returns what to send for the lock now.
func (l *Lock) ack() Ack {
	if chosen := l.chosen.Load(); chosen != 0 {
		return Ack(chosen - 1)
	}
	return Renew
}

func (l *Lock) hasRecord() bool { return l.deliveries > 0 && l.ack() != Gap }

func (l *Lock) extend(at, duration time.Duration) {
	l.lockedAt = at
	l.expires.Store(int64(at + duration))
}

// end reports whether the lock was held until now.
func (l *Lock) end(state int32) bool {
	if !l.state.CompareAndSwap(held, state) {
		return false
	}
	if l.waiter.Load() != nil {
		l.notify()
	}
	return true
}

func (l *Lock) notify() {
	if done := l.waiter.Swap(nil); done != nil {
		(*done)(l.state.Load() == confirmed)
	}
}
