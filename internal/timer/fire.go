package timer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
)

const (
	roundTimers = 4096

	// flightBytes bounds a partition's timers that are fired and have no tombstone
	// yet, and so the duplicates after a crash.
	flightBytes = 1 << 20
	minFlight   = flightBytes / 128

	// nearOffsets is how close two records are if one fetch is to bring both.
	nearOffsets = 64
)

// fireDue starts to fire timers that were due by now.
func (p *partition) fireDue(ctx context.Context, now time.Time) error {
	p.mu.Lock()
	due := p.index.take(now.UnixMicro(), roundTimers)
	p.mu.Unlock()

	var unread []slot
	for _, s := range due {
		if raw := p.cache.pop(s.id); raw == nil {
			unread = append(unread, s)
		} else if err := p.launch(ctx, s, raw); err != nil {
			return err
		}
	}
	slices.SortFunc(unread, func(a, b slot) int { return cmp.Compare(a.offset, b.offset) })
	for len(unread) > 0 {
		n, err := p.reread(ctx, unread)
		if unread = unread[n:]; err != nil {
			p.putBack(unread...)
			return err
		}
	}
	return nil
}

// reread launches the leading slots that one fetch brings, and returns their number.
func (p *partition) reread(ctx context.Context, slots []slot) (int, error) {
	from, size := slots[0].offset, int32(1) // one batch
	if len(slots) > 2 && slots[2].offset-from < nearOffsets {
		size = fetchBytes
	}
	records, next, err := kafkalog.Fetch(ctx, p.owner.timers.client, p.at(from), size)
	if err != nil {
		return 0, err
	}
	if next <= from {
		return 0, fmt.Errorf("nothing is at or after %s: %w", p.at(from), errLogChanged)
	}
	for n, s := range slots {
		if s.offset >= next {
			return n, nil
		}
		i, found := slices.BinarySearchFunc(records, s.offset, func(r *kgo.Record, offset int64) int { return cmp.Compare(r.Offset, offset) })
		switch {
		case !found: // compacted, so a later record has replaced or deleted it
			p.forget(s)
		case idOf(records[i].Key) != s.id:
			return n, fmt.Errorf("%s has another key: %w", p.at(s.offset), errLogChanged)
		default:
			if err := p.launch(ctx, s, detach(records[i])); err != nil {
				return n, err
			}
		}
	}
	return len(slots), nil
}

// launch waits for room and then fires in the background. It fails only if ctx ends.
func (p *partition) launch(ctx context.Context, s slot, raw *kgo.Record) error {
	weight := int64(min(max(len(raw.Value), minFlight), flightBytes/2))
	if err := p.flight.Acquire(ctx, weight); err != nil {
		return err
	}
	p.writers.Go(func() {
		defer p.flight.Release(minFlight)
		err := p.deliver(raw)
		tombstone := &kgo.Record{Key: raw.Key}
		p.flight.Release(weight - minFlight)
		if err != nil {
			p.report(err)
			sleep(ctx, retryPause) // in flight, which slows a partition whose timers all fail
			p.putBack(s)
		} else if p.persist(tombstone) {
			p.forget(s)
		}
	})
	return nil
}

// deliver writes what is to follow a timer.
func (p *partition) deliver(raw *kgo.Record) error {
	cfg := &p.owner.cfg
	t, err := decode(raw)
	if err != nil {
		p.writing.log.Error("setting a malformed timer aside", "offset", raw.Offset, "error", err)
		return p.owner.target.writeSpread(p.writes, cfg.Malformed(raw, err))
	}
	if err := p.owner.target.writeSpread(p.writes, t.Record); err != nil {
		return err
	}
	cfg.OnFire(time.Since(t.Due))
	return nil
}

// persist writes to this partition until it succeeds or the grace after a stop is over.
func (p *partition) persist(record *kgo.Record) bool {
	for {
		err := p.lane.write(p.writes, record)
		if err == nil {
			return true
		}
		if p.report(err); !sleep(p.writes, retryPause) {
			return false
		}
	}
}

// report shows a failed write for as long as it keeps failing. Another write's
// success says nothing about it.
func (p *partition) report(err error) {
	if p.writes.Err() == nil {
		p.writing.setFor(err, 10*retryPause)
	}
}

func (p *partition) putBack(slots ...slot) {
	at := time.Now().UnixMicro()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range slots {
		p.index.putBack(s, at)
	}
	signal(p.wake)
}

func (p *partition) forget(s slot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.index.forget(s)
}
