package middleware

import (
	"context"
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/runctx"
)

const (
	maxIdleKeys = 50_000
	maxPlaces   = 100_000 // a job whose place is forgotten still returns at its time

	// placeGrace is how far from its time a job may claim its place. After an
	// outage all are late, and must be spread out again.
	placeGrace = 2 * time.Second
)

// A gate keeps the limit of one key. It is safe for concurrent use.
type gate interface {
	// tryEnter admits a job now if that leaves room for spare more.
	tryEnter(spare int) bool
	enter(ctx context.Context, patience time.Duration) bool
	leave(took time.Duration)
	forecast(now time.Time) forecast
}

// lane is all that is known of one key.
type lane struct {
	gate     gate
	key      uint64
	users    int // jobs that are waiting or running
	calendar calendar
	line     line
}

// limiter lets jobs through the gate of their key, and snoozes the rest. It keeps
// hashes, so that its size does not depend on the length of keys and ids.
type limiter struct {
	keyOf   KeyFunc
	newGate func() gate
	seed    maphash.Seed

	mu        sync.Mutex
	busy      map[uint64]*lane // never forgotten, and no more than the workers have slots
	idle      *recent[uint64, *lane]
	places    *recent[uint64, booking]
	allowance allowance
	spread    *rand.Rand // of the jobs beyond a calendar's reach, which need only be even, so its seed is fixed
}

func newLimiter(keyOf KeyFunc, newGate func() gate) *limiter {
	return &limiter{
		keyOf: keyOf, newGate: newGate, seed: maphash.MakeSeed(), spread: rand.New(rand.NewPCG(1, 1)),
		busy: map[uint64]*lane{}, idle: newRecent[uint64, *lane](maxIdleKeys), places: newRecent[uint64, booking](maxPlaces),
	}
}

func (l *limiter) wrap(next shareq.Handler) shareq.Handler {
	return shareq.HandlerFunc(func(ctx context.Context, msg *shareq.Message) error {
		key := l.keyOf(msg)
		lane := l.open(maphash.String(l.seed, key))
		defer l.close(lane)
		if err := l.admit(ctx, lane, maphash.Comparable(l.seed, [...]string{key, msg.Queue, msg.Kind, msg.ID})); err != nil {
			return err
		}
		start := time.Now()
		defer func() { lane.gate.leave(time.Since(start)) }()
		return next.Handle(ctx, msg)
	})
}

// admit returns nil once the job is through the gate, or else its snooze.
func (l *limiter) admit(ctx context.Context, lane *lane, job uint64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	last, _ := l.places.take(job)
	hasPlace := last.isPlace && now.Sub(last.at).Abs() <= placeGrace

	var entered bool
	switch mustYield := lane.calendar.arrive(now, lane.gate.forecast(now), last, hasPlace); {
	case mustYield:
		entered = lane.gate.tryEnter(1)
	case lane.gate.tryEnter(0):
		entered = true
	case hasPlace:
		if patience := lane.line.join(now); patience > 0 {
			entered = l.waitUnlocked(ctx, lane, patience)
			lane.line.leave(time.Now())
		}
	default:
		if patience := l.allowance.borrow(now); patience > 0 {
			entered = l.waitUnlocked(ctx, lane, patience)
			l.allowance.giveBack(patience - time.Since(now))
		}
	}
	if entered {
		return nil
	}
	// A job whose context ended while it waited is snoozed too: it has not failed.
	now = time.Now()
	expected := lane.gate.forecast(now)
	expected.reach = runctx.CapSnooze(ctx, expected.reach)
	next := lane.calendar.book(now, expected, last, l.spread)
	l.places.put(job, next)
	return shareq.Snooze(next.at.Sub(now))
}

func (l *limiter) waitUnlocked(ctx context.Context, lane *lane, patience time.Duration) (entered bool) {
	l.mu.Unlock()
	defer l.mu.Lock()
	return lane.gate.enter(ctx, patience)
}

func (l *limiter) open(key uint64) *lane {
	l.mu.Lock()
	defer l.mu.Unlock()
	opened, ok := l.busy[key]
	if !ok {
		if opened, ok = l.idle.take(key); !ok {
			opened = &lane{gate: l.newGate(), key: key}
		}
		l.busy[key] = opened
	}
	opened.users++
	return opened
}

func (l *limiter) close(lane *lane) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if lane.users--; lane.users == 0 {
		delete(l.busy, lane.key)
		l.idle.put(lane.key, lane)
	}
}

func mustBePositive[N int | time.Duration](what string, n N) {
	if n <= 0 {
		panic(fmt.Sprintf("middleware: the %s must be positive, not %v", what, n))
	}
}
