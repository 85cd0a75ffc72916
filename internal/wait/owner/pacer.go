package owner

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/wait"
)

const (
	// The pause between two readings, while workers may run short of jobs and while they have enough.
	shortPause, longPause = 20 * time.Millisecond, 200 * time.Millisecond

	readingTimeout = 2 * time.Second

	// stalledAfter is how long a partition may have jobs under way of which none arrives.
	stalledAfter = time.Second
)

// Pacer divides what a [wait.Pace] allows among the partitions of one worker's owners. It
// asks the brokers only while jobs are being sent. It is safe for concurrent use.
type Pacer struct {
	read   func(context.Context) wait.Reading
	wanted idle.Signal // a reading

	mu       sync.Mutex
	pace     wait.Pace
	readings int
	free     int                // of the allowance, and granted to no turn
	readAt   int                // the next reading is made once less is free
	waiting  []*turn            // first come, first served
	sending  map[*turn]struct{} // those that have jobs under way
}

// NewPacer returns a pacer that allows only a few jobs until it runs.
func NewPacer(read func(context.Context) wait.Reading) *Pacer {
	return &Pacer{
		read: read, wanted: idle.NewSignal(), sending: map[*turn]struct{}{},
		free: wait.FirstAllowance, readAt: wait.FirstAllowance / 2,
	}
}

// Run makes readings until ctx ends.
func (p *Pacer) Run(ctx context.Context) {
	for p.wanted.Await(ctx) {
		reading, cancel := context.WithTimeout(ctx, readingTimeout)
		pause := p.observe(p.read(reading))
		cancel()
		idle.Sleep(ctx, pause)
	}
}

func (p *Pacer) observe(r wait.Reading) (pause time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for t := range p.sending {
		if time.Since(t.movedAt) > stalledAfter {
			r.Stalled += t.underWay
		}
	}
	allowance, short := p.pace.Observe(r, time.Now())
	p.readings++
	p.free, p.readAt = allowance, allowance/2
	select {
	case <-p.wanted: // it was for this reading
	default:
	}
	if p.grant(); len(p.waiting) > 0 {
		p.wanted.Send()
	}
	if short {
		return shortPause
	}
	return longPause
}

// grant divides what is free evenly among the turns that wait. It needs mu.
func (p *Pacer) grant() {
	for p.free > 0 && len(p.waiting) > 0 {
		t := p.waiting[0]
		t.granted, t.reading, t.waits = max(p.free/len(p.waiting), 1), p.readings, false
		p.free, p.waiting = p.free-t.granted, p.waiting[1:]
		t.wake.Send()
	}
}

// turn is one partition's part in a pacer. It is a [wait.Room]. Without a pacer, it always has room.
type turn struct {
	pacer *Pacer
	wake  idle.Signal // is signalled when it has room again

	// These are under the pacer's lock.
	granted  int
	reading  int // that granted is from
	waits    bool
	underWay int
	movedAt  time.Time // when the first of those was sent, or any last arrived
}

func (t *turn) locked(use func(*Pacer)) {
	if p := t.pacer; p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		use(p)
	}
}

// hasRoom reports false from a refusal until the next grant.
func (t *turn) hasRoom() bool {
	var waits bool
	t.locked(func(*Pacer) { waits = t.waits })
	return !waits
}

// begin comes before a decision.
func (t *turn) begin() {
	t.locked(func(p *Pacer) {
		if limit := p.pace.Limit(p.free, time.Now()); limit < p.free {
			p.free, p.readAt = limit, limit
		}
	})
}

// Take implements [wait.Room].
func (t *turn) Take() bool {
	taken := true
	t.locked(func(p *Pacer) {
		switch {
		case t.granted > 0:
			t.granted--
		case p.free > 0:
			p.free--
		default:
			taken = false
		}
		if taken {
			t.noteSent()
		} else if !t.waits {
			t.waits, p.waiting = true, append(p.waiting, t)
		}
		if !taken || p.free+t.granted < p.readAt {
			p.wanted.Send()
		}
	})
	return taken
}

// noteSent needs the pacer's lock.
func (t *turn) noteSent() {
	t.pacer.pace.Sent()
	if t.underWay == 0 {
		t.pacer.sending[t], t.movedAt = struct{}{}, time.Now()
	}
	t.underWay++
}

// pass gives what the turn has not used to the others.
func (t *turn) pass() {
	t.locked(func(p *Pacer) {
		if t.reading == p.readings {
			p.free += t.granted
		}
		t.granted = 0
		p.grant()
	})
}

// arrived takes a step whose job is in the retry topic, or will not get there for now.
func (t *turn) arrived(s *wait.Step) {
	if !s.IsPaced() {
		return
	}
	t.locked(func(p *Pacer) {
		p.pace.Arrived()
		t.underWay, t.movedAt = t.underWay-1, time.Now()
		if t.underWay == 0 {
			delete(p.sending, t)
		}
	})
}

// leave ends the turn for good.
func (t *turn) leave() {
	t.locked(func(p *Pacer) { p.waiting = slices.DeleteFunc(p.waiting, func(other *turn) bool { return other == t }) })
	t.pass()
}
