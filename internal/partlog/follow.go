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
	"github.com/twmb/franz-go/pkg/kmsg"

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
	broker   int32
	topicID  [16]byte
	maxBytes int32
	resets   map[*Partition]int // its partitions, with their resets when it started
	stop     context.CancelFunc
	done     chan struct{}

	// The rest belongs to the follower's goroutine.
	order   []*Partition             // the one that was served longest ago comes first
	retryAt map[*Partition]time.Time // of those whose last fetch failed
}

// route gives each owned partition to its leader's follower. A follower whose work
// has changed is replaced, which ends the fetch that it waits in. The caller holds mu.
func (o *Owner) route() {
	wanted := map[int32]map[*Partition]int{}
	for number, p := range o.partitions {
		leader, known := o.leaders[number]
		if !known || leader < 0 {
			p.fetchFailed(kerr.LeaderNotAvailable)
			continue
		}
		if wanted[leader] == nil {
			wanted[leader] = map[*Partition]int{}
		}
		wanted[leader][p] = p.cursor().resets
	}
	for broker, f := range o.followers {
		if wanted[broker] == nil {
			f.stop()
			delete(o.followers, broker)
		}
	}
	for broker, resets := range wanted {
		maxBytes := int32(min(o.cfg.FetchBytes/len(wanted), len(resets)*partitionBytes))
		if f := o.followers[broker]; f == nil || f.maxBytes > maxBytes || !maps.Equal(f.resets, resets) {
			o.followers[broker] = o.startFollower(broker, resets, maxBytes)
		}
	}
}

// startFollower starts a follower, once the broker's last one has stopped. The caller holds mu.
func (o *Owner) startFollower(broker int32, resets map[*Partition]int, maxBytes int32) *follower {
	ctx, stop := context.WithCancel(o.member.Context())
	f := &follower{
		owner: o, broker: broker, topicID: o.topics[0].id, maxBytes: maxBytes, resets: resets,
		stop: stop, done: make(chan struct{}),
		order: slices.Collect(maps.Keys(resets)), retryAt: map[*Partition]time.Time{},
	}
	for p := range resets {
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
		Sleep(ctx, time.Duration(req.MaxWaitMillis)*time.Millisecond)
		return
	}
	resp, err := req.RequestWith(ctx, f.owner.member.Broker(int(f.broker)))
	if ctx.Err() != nil {
		return
	}
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		for _, from := range asked {
			f.settle(from.partition, err)
		}
		return
	}
	for _, topic := range resp.Topics { // a throttled response has none
		for _, fetched := range topic.Partitions {
			if from, ok := asked[fetched.Partition]; ok {
				err := f.apply(ctx, from, fetched)
				if ctx.Err() != nil {
					return
				}
				f.settle(from.partition, err)
			}
		}
	}
}

// request leaves out the partitions that failed a moment ago, and waits no longer
// than until the first of them is to be tried again.
func (f *follower) request() (*kmsg.FetchRequest, map[int32]cursor) {
	topic := kmsg.FetchRequestTopic{Topic: f.owner.cfg.Topic, TopicID: f.topicID}
	asked := map[int32]cursor{}
	wait := fetchWait
	for _, p := range f.order {
		if retryAt, failed := f.retryAt[p]; failed {
			pause := max(time.Until(retryAt), 0)
			wait = min(wait, pause)
			if pause > 0 {
				continue
			}
		}
		asked[p.Number] = p.cursor()
		wanted := kmsg.NewFetchRequestTopicPartition()
		wanted.Partition = p.Number
		wanted.FetchOffset = asked[p.Number].offset
		wanted.PartitionMaxBytes = partitionBytes
		topic.Partitions = append(topic.Partitions, wanted)
	}
	req := kmsg.NewPtrFetchRequest()
	req.Topics = []kmsg.FetchRequestTopic{topic}
	req.SessionEpoch = -1
	req.MinBytes = 1
	req.MaxBytes = f.maxBytes
	req.MaxWaitMillis = int32((wait + time.Millisecond - 1).Milliseconds())
	return req, asked
}

// apply takes in one partition's part of a response.
func (f *follower) apply(ctx context.Context, from cursor, fetched kmsg.FetchResponseTopicPartition) error {
	p := from.partition
	err := kerr.ErrorForCode(fetched.ErrorCode)
	if errors.Is(err, kerr.OffsetOutOfRange) {
		return p.restartAtEarliest(ctx, from)
	}
	if err != nil {
		return err
	}
	batches := kafkalog.NewBatches(f.owner.client, p.at(from.offset), fetched.RecordBatches)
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
	p.noteEnd(from, fetched.HighWatermark)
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
