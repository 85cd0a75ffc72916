package tail

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/wire"
)

// partitionBytes is the most that one of several partitions takes of a response, so that one which is far behind leaves room for the others.
const partitionBytes = 256 << 10

// broker is the partitions that one broker leads. It is under the follower's lock.
type broker struct {
	subscriptions []*subscription
	interrupt     context.CancelFunc // the fetch that is waiting
}

// assign gives a partition to its leader's goroutine. It needs mu.
func (f *Follower) assign(s *subscription) {
	id := s.leader.Broker
	b := f.brokers[id]
	if b == nil {
		b = &broker{interrupt: func() {}}
		f.brokers[id] = b
		f.running.Go(func() {
			for f.fetch(id, b) {
			}
		})
	}
	b.subscriptions = append(b.subscriptions, s)
	b.interrupt()
}

// fetch makes one request, and reports whether the broker is still needed.
func (f *Follower) fetch(id int32, b *broker) bool {
	ctx, cancel := context.WithTimeout(f.ctx, f.cfg.MaxWait+lookUpTimeout)
	defer cancel()
	f.mu.Lock()
	req := f.request(id, b)
	if len(b.subscriptions) == 0 || ctx.Err() != nil {
		delete(f.brokers, id)
		f.mu.Unlock()
		return false
	}
	b.interrupt = cancel
	asked := slices.Clone(b.subscriptions)
	f.mu.Unlock()

	sentAt := time.Now()
	answers := req.Send(ctx, f.cfg.Client)
	if answers[0].Err != nil && errors.Is(ctx.Err(), context.Canceled) {
		return true
	}
	for i, s := range asked {
		f.settle(b, s, s.reader.take(f.ctx, req.Parts[i], answers[i], sentAt))
	}
	return true
}

// settle takes in the result of a partition's fetch.
func (f *Follower) settle(b *broker, s *subscription, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if s.fetchErr = err; err == nil {
		s.pause = 0
		return
	}
	b.subscriptions = slices.DeleteFunc(b.subscriptions, func(other *subscription) bool { return other == s })
	f.fail(s, err)
}

// request has a part for each of the broker's partitions, after it has dropped those that are closed
// and handed over those that have another leader by now. It needs mu.
func (f *Follower) request(id int32, b *broker) kafkalog.Request {
	req := kafkalog.Request{
		MaxBytes: int32(f.cfg.MaxBytes / len(f.brokers)), MaxWait: idle.Pause(f.cfg.MaxWait), Committed: f.cfg.Committed,
	}
	first := min(1, len(b.subscriptions)) // each has its turn to be served first
	all := slices.Concat(b.subscriptions[first:], b.subscriptions[:first])
	b.subscriptions = nil
	for _, s := range all {
		switch {
		case s.closed.Load():
		case s.leader.Broker != id:
			f.assign(s)
		default:
			part := kafkalog.Part{From: wire.Position{Topic: s.topic, Partition: s.partition}, Leader: s.leader, MaxBytes: req.MaxBytes}
			if len(all) > 1 {
				part.MaxBytes = partitionBytes
			}
			if s.reader.next(&part) {
				req.MaxWait = 0
			}
			b.subscriptions, req.Parts = append(b.subscriptions, s), append(req.Parts, part)
		}
	}
	return req
}
