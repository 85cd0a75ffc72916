package tail

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
)

const (
	// maxWait is how long a fetch waits for a record. A tail is current for several of these.
	maxWait        = 2 * time.Second
	requestTimeout = maxWait + 3*time.Second

	fetchBytes = 512 << 10
)

// broker is the tails whose partitions one broker leads. It is under the follower's lock.
type broker struct {
	tails     []*Tail
	interrupt context.CancelFunc // the fetch that is waiting
}

// assign needs mu.
func (f *Follower) assign(t *Tail, leader int32) {
	b := f.brokers[leader]
	if b == nil {
		b = &broker{interrupt: func() {}}
		f.brokers[leader] = b
		f.running.Go(func() {
			for f.fetch(leader, b) {
			}
		})
	}
	b.tails = append(b.tails, t)
	b.interrupt()
}

// fetch makes one request, and reports whether the broker is still needed.
func (f *Follower) fetch(leader int32, b *broker) bool {
	ctx, cancel := context.WithTimeout(f.ctx, requestTimeout)
	defer cancel()
	f.mu.Lock()
	req := f.request(leader, b)
	if len(b.tails) == 0 || ctx.Err() != nil {
		delete(f.brokers, leader)
		f.mu.Unlock()
		return false
	}
	b.interrupt = cancel
	tails := slices.Clone(b.tails)
	f.mu.Unlock()

	sentAt := time.Now()
	answers := req.Send(ctx, f.client)
	if answers[0].Err != nil && errors.Is(ctx.Err(), context.Canceled) {
		return true
	}
	for i, t := range tails {
		if err := t.take(answers[i], sentAt); err != nil {
			t.fail(err)
			f.mu.Lock()
			b.tails = slices.DeleteFunc(b.tails, func(other *Tail) bool { return other == t })
			f.unroute(t)
			f.mu.Unlock()
		}
	}
	return true
}

// request has a part for each of the broker's tails, after it has dropped those that are closed
// and handed over those that have another leader by now. It needs mu.
func (f *Follower) request(leader int32, b *broker) kafkalog.Request {
	req := kafkalog.Request{MaxBytes: fetchBytes, MaxWait: idle.Pause(maxWait)}
	first := min(1, len(b.tails)) // each has its turn to be served first
	tails := slices.Concat(b.tails[first:], b.tails[:first])
	b.tails = nil
	for _, t := range tails {
		if t.closed.Load() {
			continue
		}
		part, behind := t.next()
		if part.Leader.Broker != leader {
			f.assign(t, part.Leader.Broker)
			continue
		}
		b.tails = append(b.tails, t)
		req.Parts = append(req.Parts, part)
		if behind {
			req.MaxWait = 0
		}
	}
	return req
}
