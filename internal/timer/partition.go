package timer

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	fetchBytes = 256 << 10

	// Rounds begin at multiples of roundGap, so that close timers share their requests.
	roundGap = 20 * time.Millisecond

	retryPause = time.Second
	maxSleep   = time.Minute // bounds the effect of a clock that is set, or of news that is missed
	stopGrace  = 1500 * time.Millisecond

	latestOffset, earliestOffset = -1, -2
)

// errLogChanged means that the log is not the one that was indexed: it has been
// truncated, or its topic made anew.
var errLogChanged = errors.New("the log has changed under its index")

// partition fires the timers of one partition, for as long as it is assigned.
type partition struct {
	owner  *Owner
	number int32
	lane   *lane
	tail   chan []*kgo.Record // what the group's consumer has just fetched
	behind chan struct{}      // the log may have records that did not come through tail
	wake   chan struct{}      // a timer has been put back
	stop   context.CancelFunc
	done   chan struct{}

	// writes outlives run's context by stopGrace, so that what is fired gets its tombstone.
	writes  context.Context
	writers sync.WaitGroup
	flight  *semaphore.Weighted

	reading, writing trouble

	mu    sync.Mutex
	index index

	// The rest belongs to run's goroutine.
	cache     cache
	position  int64                // the next offset to read, or -1 before the first read
	ticks     map[string]time.Time // by the name of the schedule
	warnedNew bool
}

func (o *Owner) startPartition(ctx context.Context, number int32) *partition {
	ctx, stop := context.WithCancel(ctx)
	writes, abandon := context.WithCancel(context.WithoutCancel(ctx))
	log := o.cfg.Logger.With("partition", number)
	p := &partition{
		owner: o, number: number, lane: o.timers.newLane(number),
		tail: make(chan []*kgo.Record, 4), behind: make(chan struct{}, 1), wake: make(chan struct{}, 1),
		stop: stop, done: make(chan struct{}),
		writes: writes, flight: semaphore.NewWeighted(flightBytes),
		reading: trouble{log: log}, writing: trouble{log: log},
		cache: cache{used: &o.cached}, position: -1, ticks: map[string]time.Time{},
	}
	go func() {
		defer close(p.done)
		defer abandon()
		p.run(ctx)
		defer time.AfterFunc(stopGrace, abandon).Stop()
		p.writers.Wait()
		p.cache.clear()
	}()
	return p
}

func (p *partition) run(ctx context.Context) {
	startSchedules := sync.OnceFunc(func() { p.startSchedules(ctx) })
	for failures := 0; ctx.Err() == nil; {
		// Every extension or tombstone confirmed before now lies below the end
		// offset that catchUp asks for, so what is still due by now may fire.
		now := time.Now()
		err := p.catchUp(ctx)
		if err == nil {
			startSchedules()
			err = p.fireDue(ctx, now)
		}
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			failures = 0
			p.reading.set(nil)
			p.await(ctx, now)
			continue
		}
		if errors.Is(err, errLogChanged) || errors.Is(err, kerr.OffsetOutOfRange) {
			p.reset()
		}
		if failures++; failures == 1 && kerr.IsRetriable(err) { // a leader has moved, most likely
			sleep(ctx, metadataAge)
			continue
		}
		p.reading.set(err)
		sleep(ctx, retryPause)
	}
}

// await follows the log's tail until the next round is needed.
func (p *partition) await(ctx context.Context, lastRound time.Time) {
	alarm := time.NewTimer(maxSleep)
	defer alarm.Stop()
	for {
		p.mu.Lock()
		due := time.UnixMicro(min(p.index.next(), time.Now().Add(maxSleep).UnixMicro()))
		p.mu.Unlock()
		alarm.Reset(min(time.Until(due.Add(roundGap-1).Truncate(roundGap)), maxSleep-time.Since(lastRound)))
		select {
		case records := <-p.tail:
			if records[0].Offset > p.position {
				return
			}
			p.apply(records)
		case <-p.wake:
		case <-p.behind:
			return
		case <-alarm.C:
			return
		case <-ctx.Done():
			return
		}
	}
}

// offer never blocks, so a busy partition does not hold up the others.
func (p *partition) offer(records []*kgo.Record) {
	select {
	case p.tail <- records:
	default:
		signal(p.behind)
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// catchUp reads up to the end that the log has now.
func (p *partition) catchUp(ctx context.Context) error {
	if p.position < 0 {
		start, err := p.owner.listOffset(ctx, p.number, earliestOffset)
		if err != nil {
			return err
		}
		p.position = start
	}
	end, err := p.owner.listOffset(ctx, p.number, latestOffset)
	if err != nil {
		return err
	}
	if end < p.position {
		return fmt.Errorf("%s is past the end: %w", p.at(p.position), errLogChanged)
	}
	for len(p.tail) > 0 {
		if records := <-p.tail; records[0].Offset <= p.position {
			p.apply(records)
		} else {
			signal(p.behind)
		}
	}
	for p.position < end {
		from := p.position
		records, next, err := kafkalog.Fetch(ctx, p.owner.timers.client, p.at(from), fetchBytes)
		if err != nil {
			return err
		}
		if next <= from { // compaction has removed the rest
			break
		}
		p.apply(records)
		p.position = next
	}
	return nil
}

// apply takes in consecutive records that begin at or before the position.
func (p *partition) apply(records []*kgo.Record) {
	soon := time.Now().Add(cacheHorizon).UnixMicro()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, raw := range records {
		if raw.Offset < p.position {
			continue
		}
		p.position = raw.Offset + 1
		if len(p.cache.records) > 0 {
			p.cache.pop(idOf(raw.Key))
		}
		switch s, live := p.index.apply(raw); {
		case !live:
			p.noteTick(raw)
		case s.due <= soon:
			p.cache.keep(s.id, raw)
		case s.due == never && !p.warnedNew:
			p.warnedNew = true
			p.reading.log.Warn("timers in a newer format wait for a newer worker", "offset", raw.Offset)
		}
	}
}

func (p *partition) noteTick(raw *kgo.Record) {
	if raw.Value == nil {
		return
	}
	name, ok := strings.CutPrefix(string(raw.Key), tickPrefix)
	if _, tick, err := decodeHead(raw.Value); ok && err == nil && tick.After(p.ticks[name]) {
		p.ticks[name] = tick
	}
}

func (p *partition) reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.index, p.position = index{}, -1
	p.cache.clear()
	for len(p.tail) > 0 {
		<-p.tail
	}
}

func (p *partition) at(offset int64) wire.Position {
	return wire.Position{Topic: p.owner.cfg.Topic, Partition: p.number, Offset: offset}
}

// listOffset is one round trip, where kadm would ask for metadata first.
func (o *Owner) listOffset(ctx context.Context, partition int32, which int64) (int64, error) {
	wanted := kmsg.NewListOffsetsRequestTopicPartition()
	wanted.Partition, wanted.Timestamp = partition, which
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: o.cfg.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{wanted}}}
	resp, err := req.RequestWith(ctx, o.timers.client)
	if err == nil {
		err = kerr.UnknownTopicOrPartition
		if len(resp.Topics) == 1 && len(resp.Topics[0].Partitions) == 1 {
			answer := resp.Topics[0].Partitions[0]
			if err = kerr.ErrorForCode(answer.ErrorCode); err == nil {
				return answer.Offset, nil
			}
		}
	}
	return 0, fmt.Errorf("list the offsets of partition %d of topic %q: %w", partition, o.cfg.Topic, err)
}
