package partlog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
)

const (
	fetchWait = 10 * time.Second

	// partitionBytes is the most that one partition takes of a response, so that one
	// which is far behind leaves room for the others.
	partitionBytes = 256 << 10
)

// follower fetches the owned partitions that one broker leads.
type follower struct {
	owner    *Owner
	maxBytes int32
	routes   routes
	stop     context.CancelFunc
	done     chan struct{}

	// The rest belongs to the follower's goroutine.
	order   []*Partition             // the one that was served longest ago comes first
	retryAt map[*Partition]time.Time // of those whose last fetch failed
}

// routes is a follower's partitions, as they were when it started.
type routes map[*Partition]route

type route struct {
	leader kafkalog.Leader
	resets int
}

// route gives each owned partition to its leader's follower. A follower whose work
// has changed is replaced, which ends the fetch that it waits in. The caller holds mu.
func (o *Owner) route() {
	wanted := map[int32]routes{}
	for number, p := range o.partitions {
		leader, err := o.leaders.Of(number)
		if err != nil {
			p.fetchFailed(err)
			continue
		}
		if wanted[leader.Broker] == nil {
			wanted[leader.Broker] = routes{}
		}
		wanted[leader.Broker][p] = route{leader: leader, resets: p.cursor().resets}
	}
	for broker, f := range o.followers {
		if wanted[broker] == nil {
			f.stop()
			delete(o.followers, broker)
		}
	}
	for broker, led := range wanted {
		maxBytes := int32(min(o.cfg.FetchBytes/len(wanted), len(led)*partitionBytes))
		if f := o.followers[broker]; f == nil || f.maxBytes > maxBytes || !maps.Equal(f.routes, led) {
			o.followers[broker] = o.startFollower(broker, led, maxBytes)
		}
	}
}

// startFollower starts a follower, once the broker's last one has stopped. The caller holds mu.
func (o *Owner) startFollower(broker int32, led routes, maxBytes int32) *follower {
	ctx, stop := context.WithCancel(o.member.Context())
	f := &follower{
		owner: o, maxBytes: maxBytes, routes: led,
		stop: stop, done: make(chan struct{}),
		order: slices.Collect(maps.Keys(led)), retryAt: map[*Partition]time.Time{},
	}
	for p := range led {
		f.retryAt[p] = time.Now() // a first fetch that does not wait clears an old problem at once
	}
	last := o.followers[broker]
	if last != nil {
		last.stop()
	}
	o.following.Go(func() {
		defer close(f.done)
		if last != nil {
			<-last.done
		}
		for ctx.Err() == nil {
			f.fetch(ctx)
		}
	})
	return f
}

// fetch makes one request, and applies what it brings.
func (f *follower) fetch(ctx context.Context) {
	req, asked := f.request()
	if len(asked) == 0 {
		Sleep(ctx, req.MaxWait)
		return
	}
	for i, answer := range req.Send(ctx, f.owner.member) {
		if errors.Is(answer.Err, kafkalog.ErrThrottled) { // kgo waits the throttle out
			continue
		}
		err := f.apply(ctx, asked[i], answer)
		if ctx.Err() != nil {
			return
		}
		f.settle(asked[i].partition, err)
	}
}

// request leaves out the partitions that failed a moment ago, and waits no longer
// than until the first of them is to be tried again.
func (f *follower) request() (req kafkalog.Request, asked []cursor) {
	req = kafkalog.Request{MaxBytes: f.maxBytes, MaxWait: fetchWait}
	for _, p := range f.order {
		if retryAt, failed := f.retryAt[p]; failed {
			pause := max(time.Until(retryAt), 0)
			req.MaxWait = min(req.MaxWait, pause)
			if pause > 0 {
				continue
			}
		}
		from := p.cursor()
		asked = append(asked, from)
		req.Parts = append(req.Parts, kafkalog.Part{From: p.at(from.offset), Leader: f.routes[p].leader, MaxBytes: partitionBytes})
	}
	return req, asked
}

// apply takes in one partition's part of a response.
func (f *follower) apply(ctx context.Context, from cursor, answer kafkalog.Answer) error {
	p, batches := from.partition, answer.Batches
	if errors.Is(answer.Err, kerr.OffsetOutOfRange) {
		return p.restartAtEarliest(ctx, from)
	}
	if answer.Err != nil {
		return answer.Err
	}
	if batches.More() {
		f.order = append(slices.DeleteFunc(f.order, func(other *Partition) bool { return other == p }), p)
	}
	for batches.More() && ctx.Err() == nil {
		from.offset = batches.Offset()
		var applied bool
		err := f.owner.decode(batches, func(records []*kgo.Record) { applied = p.apply(from, records, batches.Offset()) })
		if !applied {
			return err
		}
	}
	p.noteEnd(from, answer.End)
	return nil
}

// settle records the result of a partition's fetch.
func (f *follower) settle(p *Partition, err error) {
	if err != nil {
		f.retryAt[p] = time.Now().Add(p.fetchFailed(err))
		return
	}
	delete(f.retryAt, p)
	p.fetchProblem.set(nil)
}

// fetchFailed has the leaders looked up, and returns how long to wait before the next fetch.
func (p *Partition) fetchFailed(err error) time.Duration {
	Signal(p.owner.refresh)
	return p.fetchProblem.failed(fmt.Errorf("follow partition %d of topic %q: %w", p.Number, p.owner.cfg.Topic, err))
}
