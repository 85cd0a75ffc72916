package timer

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq/internal/partlog"
)

const (
	// Rounds begin at multiples of roundGap, so that close timers share their requests.
	roundGap    = 20 * time.Millisecond
	roundTimers = 1024

	maxSleep = time.Minute // bounds the effect of a clock that is set
)

// partition is the timers of one partition, and fires them. It is a [partlog.State].
type partition struct {
	owner *Owner
	log   *partlog.Partition
	wake  chan struct{} // the earliest timer has changed

	window *semaphore.Weighted // a place for each timer that is being fired
	firing sync.WaitGroup

	mu          sync.Mutex
	index       index
	cache       cache
	ticks       tickStates
	warnedNewer bool
}

func (o *Owner) newPartition(log *partlog.Partition) partlog.State {
	return &partition{
		owner:  o,
		log:    log,
		wake:   make(chan struct{}, 1),
		window: semaphore.NewWeighted(windowTimers),
		cache:  cache{room: o.cacheRoom},
		ticks:  tickStates{},
	}
}

func (p *partition) Apply(raw *kgo.Record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.cache.records) > 0 {
		if replaced, ok := p.index.offset(idOf(raw.Key)); ok {
			p.cache.pop(replaced)
		}
	}
	earliest := p.index.next()
	e, live := p.index.apply(raw)
	if p.index.next() < earliest {
		partlog.Signal(p.wake)
	}
	switch {
	case !live:
		p.ticks.apply(raw)
	case e.due == never:
		if !p.warnedNewer {
			p.warnedNewer = true
			p.log.Logger.Warn("timers in a newer format wait for a newer worker", "offset", raw.Offset)
		}
	case e.due <= time.Now().Add(cacheHorizon).UnixMicro():
		p.cache.keep(raw)
	}
	if live {
		p.release(e, raw)
	}
}

func (p *partition) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.index = index{}
	p.cache.clear()
	clear(p.ticks)
}

func (p *partition) Run(ctx context.Context) {
	var schedules sync.WaitGroup
	if len(p.owner.cfg.Periodic) > 0 {
		schedules.Go(func() { p.runSchedules(ctx) })
	}
	for p.awaitDue(ctx) {
		if err := p.fireDue(ctx); err != nil && ctx.Err() == nil {
			p.log.Report(err)
			partlog.Sleep(ctx, partlog.RetryPause)
		}
	}
	schedules.Wait()
	p.firing.Wait()
}

// awaitDue waits for the round of the earliest timer, and reports false if ctx ends first.
func (p *partition) awaitDue(ctx context.Context) bool {
	for ctx.Err() == nil {
		p.mu.Lock()
		due := time.UnixMicro(min(p.index.next(), time.Now().Add(maxSleep).UnixMicro()))
		p.mu.Unlock()
		wait := time.Until(due.Add(roundGap - 1).Truncate(roundGap))
		if wait <= 0 && !p.owner.log.AwaitResume(ctx) {
			return true
		}
		select {
		case <-time.After(wait):
		case <-p.wake:
		case <-ctx.Done():
		}
	}
	return false
}

// takeDue returns timers that may fire. Every extension or tombstone that was
// confirmed before now lies before the end that AtEnd reads to, so what is then
// still due by now has had none in time.
func (p *partition) takeDue(ctx context.Context) (due []indexEntry, err error) {
	now := time.Now().UnixMicro()
	err = p.log.AtEnd(ctx, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		due = p.index.take(now, roundTimers)
	})
	return due, err
}

// putBack has taken timers tried again.
func (p *partition) putBack(entries ...indexEntry) {
	at := time.Now().UnixMicro()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range entries {
		p.index.putBack(e, at)
	}
	partlog.Signal(p.wake)
}

func (p *partition) forget(e indexEntry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.index.forget(e)
	p.cache.pop(e.offset) // it is there if the partition was read again meanwhile
}

func (p *partition) isCached(e indexEntry) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cache.records[e.offset] != nil
}

// popCached returns nil if the timer has been replaced or deleted since it was taken.
func (p *partition) popCached(e indexEntry) *kgo.Record {
	p.mu.Lock()
	defer p.mu.Unlock()
	if offset, ok := p.index.offset(e.id); !ok || offset != e.offset {
		return nil
	}
	return p.cache.pop(e.offset)
}

func (p *partition) lastTicks() tickStates {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.ticks)
}

func (p *partition) counts() Counts {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.index.counts(time.Now().UnixMicro())
}
