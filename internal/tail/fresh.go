package tail

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
)

// Current reports whether the state was whole within [StaleAfter] before now.
func (t *Tail) Current(now time.Time) bool { return now.UnixNano() < t.currentUntil.Load() }

// UntilStale returns how long the state stays current without news.
func (t *Tail) UntilStale() time.Duration { return time.Until(time.Unix(0, t.currentUntil.Load())) }

// Changed returns a channel that is closed when the state has next changed, or become current.
func (t *Tail) Changed() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.nextChange()
}

// The caller of nextChange and announce holds mu.
func (t *Tail) nextChange() <-chan struct{} {
	if t.changed == nil {
		t.changed = make(chan struct{})
	}
	return t.changed
}

func (t *Tail) announce() {
	if t.changed != nil {
		close(t.changed)
		t.changed = nil
	}
}

// Sync returns once the state has every record that was confirmed before the call. It
// fails if the tail cannot read for [StaleAfter].
func (t *Tail) Sync(ctx context.Context, client *kgo.Client) error {
	end, err := kafkalog.End(ctx, client, t.subscription.topic, t.subscription.partition)
	if err != nil {
		return err
	}
	for stalled := false; ; {
		t.mu.Lock()
		reached, wasMissing := t.offset >= end && !t.wholeAt.IsZero(), !t.goneAt.IsZero()
		problem, changed := t.problem, t.nextChange()
		t.mu.Unlock()
		if wasMissing { // the topic is there now
			t.follower.refetch(&t.subscription)
		}
		if reached {
			return nil
		}
		if stalled {
			return cmp.Or(problem, fmt.Errorf("read topic %q: the broker does not answer", t.subscription.topic))
		}
		select {
		case <-changed:
		case <-time.After(StaleAfter):
			stalled = true
		case <-t.follower.ctx.Done():
			return kgo.ErrClientClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// AtEnd calls readEnd for the log's end, waits until the state has all before that, and then calls decide, during which
// no record is applied. It starts over if the state is reset meanwhile, and fails only as readEnd does, or if ctx ends.
func (t *Tail) AtEnd(ctx context.Context, readEnd func() (int64, error), decide func()) error {
	for ctx.Err() == nil {
		t.mu.Lock()
		offset, resets := t.offset, t.resets
		t.mu.Unlock()
		switch end, err := readEnd(); {
		case err != nil:
			return err
		case end < offset:
			t.Reread(fmt.Errorf("offset %d is past the end", offset))
		case t.await(ctx, resets, end, decide):
			return nil
		}
	}
	return ctx.Err()
}

func (t *Tail) await(ctx context.Context, resets int, end int64, decide func()) (decided bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.resets == resets && ctx.Err() == nil {
		if t.offset >= end {
			decide()
			return true
		}
		changed := t.nextChange()
		t.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		t.mu.Lock()
	}
	return false
}

// IfWholeWithin calls decide as [Tail.AtEnd] would, if the state had all of the log no longer ago than that.
func (t *Tail) IfWholeWithin(age time.Duration, decide func()) (decided bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.wholeAt).Abs() >= age {
		return false
	}
	decide()
	return true
}
