package share

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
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

// ErrLost means that a lock ended before its acknowledgement was confirmed.
var ErrLost = errors.New("the lock on the record was lost")

// The states of a lock.
const (
	held int32 = iota
	confirmed
	lost
)

// Record is one delivery of a record, locked until it is settled.
type Record struct {
	*kgo.Record
	Deliveries int   // starts at 1
	Err        error // if set, the batch is unreadable and Record has only a position

	ledger      *ledger
	first, last int64         // differ only for offsets that have no record
	lockedAt    time.Duration // on the consumer's clock; never later than the broker's
	inPart      bool          // waits in one of the ledger's parts
	inRange     bool          // follows a record of the same acquired range
	patient     bool          // begins a range that should be settled whole

	expires atomic.Int64
	verdict atomic.Int32 // the Ack plus one, so that zero is none
	state   atomic.Int32
	waiter  atomic.Pointer[chan struct{}]
}

// Held reports whether the lock is, as far as the consumer knows, still its own.
// The broker cannot be asked: it confirms acknowledgements of records long gone.
func (r *Record) Held(now time.Time) bool {
	return r.state.Load() == held && int64(now.Sub(r.ledger.epoch)) < r.expires.Load()
}

// Behind returns how many offsets the partition is known to have delivered past r.
func (r *Record) Behind() int64 { return r.ledger.newest.Load() - r.last }

// Settle sends Accept, Release or Reject soon. Only the first call counts.
func (r *Record) Settle(ack Ack) {
	if r.verdict.CompareAndSwap(0, int32(ack)+1) {
		r.ledger.mail.post(ack == Release)
	}
}

// SettleAndWait is Settle that returns once the broker has confirmed it.
func (r *Record) SettleAndWait(ctx context.Context, ack Ack) error {
	ended := make(chan struct{})
	r.waiter.Store(&ended)
	r.Settle(ack)
	r.ledger.mail.post(true)
	if r.state.Load() == held {
		select {
		case <-ended:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if r.state.Load() == lost {
		return ErrLost
	}
	return nil
}

// ack returns what to send for the record now.
func (r *Record) ack() Ack {
	if verdict := r.verdict.Load(); verdict != 0 {
		return Ack(verdict - 1)
	}
	return Renew
}

func (r *Record) lock(at, duration time.Duration) {
	r.lockedAt = at
	r.expires.Store(int64(at + duration))
}

// end reports whether the record was held until now.
func (r *Record) end(state int32) bool {
	if !r.state.CompareAndSwap(held, state) {
		return false
	}
	if waiter := r.waiter.Load(); waiter != nil {
		close(*waiter)
	}
	return true
}

// mailbox is how other goroutines tell a session that it has work.
type mailbox struct {
	settled atomic.Bool // some record has a verdict that is not yet sent
	urgent  atomic.Bool // and it should not wait for others
	wake    signal
}

func (m *mailbox) post(urgent bool) {
	if urgent {
		m.urgent.Store(true)
	} else if m.settled.Load() {
		return
	}
	m.settled.Store(true)
	m.wake.send()
}

// signal wakes one goroutine; signals that it has not yet seen merge.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
