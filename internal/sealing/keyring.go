package sealing

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/shareq-go/shareq/seal"
)

const (
	// KeyLife is how long a key or an erasure is kept, and so how long a rotation or an erasure takes to apply.
	KeyLife     = time.Minute
	failureLife = time.Second

	// A call for a key has callTimeout. After one that was slow to fail, callers wait only
	// briefPatience for the next, or the jobs without a key would keep taking other jobs' slots.
	callTimeout, briefPatience = 5 * time.Second, 100 * time.Millisecond

	// Jobs without a key come back after half as long as it has been missing, within these.
	leastWait, mostWait = 2 * time.Second, time.Minute
)

// UnavailableError means that a key cannot be had now, and may be later.
type UnavailableError struct {
	Cause error
	Since time.Time // zero if asking again is unlikely to help this process
}

func (e *UnavailableError) Error() string { return "a key cannot be had: " + e.Cause.Error() }

func (e *UnavailableError) Unwrap() error { return e.Cause }

// Wait returns when a job should try again. Waits vary, so that a backlog does not come back as one wave.
func (e *UnavailableError) Wait() time.Duration {
	wait := 5 * leastWait // another worker may have the key
	if !e.Since.IsZero() {
		wait = min(max(time.Since(e.Since)/2, leastWait), mostWait)
	}
	return wait - rand.N(wait/4)
}

// ErrNoKeys is the cause of an [UnavailableError] in a process that was given none.
var ErrNoKeys = errors.New("this process was given no keys; set Seal (SHAREQ_SEAL_DIR)")

// Keyring is a cache of keys. It is safe for concurrent use, and nil has no keys.
// A goroutine of its own makes each call, so one that hangs or panics holds up nothing else.
type Keyring struct {
	keys seal.Keys

	mu      sync.RWMutex
	entries map[keyName]*entry
	pruneAt int // entries
}

type keyName struct{ tenant, id string }

// entry is one call for a key. The second group of fields may be read once done is closed.
type entry struct {
	done         chan struct{}
	waitUntil    time.Time
	missingSince time.Time // when the first of the calls began that have failed in a row

	key             *tenantKey
	err             error
	expires         time.Time
	hasFailedSlowly bool
}

// NewKeyring returns nil for no keys.
func NewKeyring(keys seal.Keys) *Keyring {
	if keys == nil {
		return nil
	}
	return &Keyring{keys: keys, entries: map[keyName]*entry{}}
}

// key returns [seal.ErrErased] or an [*UnavailableError] if it has none.
func (k *Keyring) key(ctx context.Context, tenant string, id []byte) (*tenantKey, error) {
	if k == nil {
		return nil, &UnavailableError{Cause: ErrNoKeys}
	}
	now := time.Now()
	k.mu.RLock()
	e := k.entries[keyName{tenant: tenant, id: string(id)}]
	k.mu.RUnlock()
	if e == nil || e.hasExpired(now) {
		e = k.renew(keyName{tenant: tenant, id: string(id)}, now)
	}
	if e.isDone() {
		return e.key, e.err
	}
	select {
	case <-e.done:
		return e.key, e.err
	case <-time.After(e.waitUntil.Sub(now)):
		return nil, &UnavailableError{Cause: errNoAnswer, Since: e.missingSince}
	case <-ctx.Done():
		return nil, &UnavailableError{Cause: context.Cause(ctx), Since: e.missingSince}
	}
}

// forget has the next caller ask for a key again.
func (k *Keyring) forget(name keyName) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.entries, name)
}

var errNoAnswer = errors.New("its source has not answered in time")

func (e *entry) isDone() bool {
	select {
	case <-e.done:
		return true
	default:
		return false
	}
}

func (e *entry) hasExpired(now time.Time) bool { return e.isDone() && !now.Before(e.expires) }

// renew starts a call, unless another caller just has.
func (k *Keyring) renew(name keyName, now time.Time) *entry {
	k.mu.Lock()
	defer k.mu.Unlock()
	last := k.entries[name]
	if last != nil && !last.hasExpired(now) {
		return last
	}
	e := &entry{done: make(chan struct{}), waitUntil: now.Add(callTimeout), missingSince: now}
	if last != nil && !isAnswer(last.err) {
		e.missingSince = last.missingSince
	}
	if last != nil && last.hasFailedSlowly {
		e.waitUntil = now.Add(briefPatience)
	}
	if len(k.entries) >= k.pruneAt { // a failure is remembered until its jobs have come back
		maps.DeleteFunc(k.entries, func(_ keyName, old *entry) bool { return old.hasExpired(now.Add(-2 * mostWait)) })
		k.pruneAt = 2*len(k.entries) + 64
	}
	k.entries[name] = e
	k.call(name, e, now)
	return e
}

// call completes an entry when the user's code has returned, or has used up its time.
func (k *Keyring) call(name keyName, e *entry, began time.Time) {
	type answer struct {
		key seal.Key
		err error
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	answered := make(chan answer, 1)
	context.AfterFunc(ctx, func() {
		a := answer{err: errNoAnswer}
		select {
		case a = <-answered:
		default:
		}
		e.hasFailedSlowly = !isAnswer(a.err) && time.Since(began) > briefPatience
		e.complete(a.key, a.err, began)
		close(e.done)
	})
	go func() {
		a := answer{err: errors.New("its source has panicked or ended its goroutine")}
		defer func() {
			_ = recover() // its value may hold a key
			answered <- a
			cancel()
		}()
		key, err := k.keys.Key(ctx, name.tenant, name.id)
		a = answer{key: key, err: judge(name, key, err)}
	}()
}

// judge returns an error that runs no more of the user's code, and matches nothing of the user's but [seal.ErrErased].
func judge(name keyName, key seal.Key, err error) error {
	switch {
	case errors.Is(err, seal.ErrErased):
		return seal.ErrErased
	case err != nil:
		return errors.New(err.Error())
	case len(key.Secret) != secretBytes:
		return fmt.Errorf("its source has returned a secret of %d bytes, and not %d", len(key.Secret), secretBytes)
	case key.ID == "" || len(key.ID) > maxIDBytes:
		return fmt.Errorf("its source has returned an id of %d bytes, and not 1 to %d", len(key.ID), maxIDBytes)
	case name.id != "" && key.ID != name.id: // or each job would be taken for damaged
		return fmt.Errorf("its source has returned the key %.80q in place of %.80q", key.ID, name.id)
	}
	return nil
}

// isAnswer reports whether a call has returned a key or an erasure.
func isAnswer(err error) bool { return err == nil || errors.Is(err, seal.ErrErased) }

func (e *entry) complete(key seal.Key, err error, began time.Time) {
	if isAnswer(err) {
		e.key, e.err, e.expires = newTenantKey(key), err, began.Add(KeyLife)
		return
	}
	e.err, e.expires = &UnavailableError{Cause: err, Since: e.missingSince}, time.Now().Add(failureLife)
}
