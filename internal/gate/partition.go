package gate

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	// A mark is written between one and two markDelay after its job was sent. A job that has
	// ended by then needs none, and one that has not is repeated if the owner dies meanwhile.
	markDelay = 25 * time.Millisecond

	windowWrites = 1024 // a partition's marks and tombstones that are under way

	maxSleep = time.Minute // bounds the effect of a clock that is set
)

// partition runs the machine of one partition. It is a [partlog.State].
type partition struct {
	owner *Owner
	log   *partlog.Partition

	changed, sent, applied chan struct{} // wake the rounds, the marks and the mover

	window        *semaphore.Weighted
	sends, writes sync.WaitGroup

	mu      sync.Mutex
	machine *machine // another after each reset
}

func (o *Owner) newPartition(log *partlog.Partition) partlog.State {
	p := &partition{
		owner: o, log: log, window: semaphore.NewWeighted(windowWrites),
		changed: make(chan struct{}, 1), sent: make(chan struct{}, 1), applied: make(chan struct{}, 1),
	}
	p.Reset()
	return p
}

func (p *partition) locked(use func(*machine)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	use(p.machine)
}

func (p *partition) Apply(raw *kgo.Record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m := p.machine
	warned := m.newer
	switch key, isEntry := m.apply(raw); {
	case isEntry && m.waiter(key) != nil:
		p.noteIfCancelled(key, raw)
		p.keepIfSoon(key, raw)
	case isEntry:
		p.owner.cache.take(key)
		partlog.Signal(p.applied)
	case m.newer && !warned:
		p.log.Logger.Warn("jobs at gates in a newer format wait for a newer worker", "offset", raw.Offset)
	}
	partlog.Signal(p.changed)
}

// The caller of noteIfCancelled and keepIfSoon holds mu.

func (p *partition) noteIfCancelled(key wire.EntryKey, raw *kgo.Record) {
	if p.owner.cfg.Orders.Cancels() && p.owner.isCancelled(raw.Value) {
		p.machine.noteCancelled(key)
		partlog.Signal(p.changed)
	}
}

func (p *partition) keepIfSoon(key wire.EntryKey, raw *kgo.Record) {
	room := p.owner.cache.limit / int(max(p.owner.owned.Load(), 1)) / (len(raw.Value) + cacheOverhead)
	if p.machine.comesSoon(key, room) {
		p.owner.cache.keep(key, raw.Value)
	}
}

func (o *Owner) isCancelled(value []byte) bool {
	record, err := decodeJob(value)
	if err != nil {
		return false
	}
	job, _ := wire.ParseCopy(record) // what can be read of it decides
	cancelled, _ := o.cfg.Orders.Check(&job)
	return cancelled
}

func (p *partition) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.machine = &machine{rules: p.owner.cfg.Rules, decides: true}
}

func (p *partition) Run(ctx context.Context) {
	p.owner.owned.Add(1)
	defer p.owner.owned.Add(-1)
	var others sync.WaitGroup
	others.Go(func() { p.writeMarks(ctx) })
	if p.owner.cfg.OrderedQueue != "" {
		others.Go(func() { p.moveQueue(ctx) })
	}
	for p.awaitWork(ctx) {
		p.runRound(ctx)
	}
	others.Wait()
	p.sends.Wait()
	p.mark(never) // so that the next owner repeats no job
	p.writes.Wait()
}

// awaitWork reports false if ctx ends first.
func (p *partition) awaitWork(ctx context.Context) bool {
	for ctx.Err() == nil {
		var next int64
		p.locked(func(m *machine) { next = m.next() })
		now := time.Now().UnixMicro()
		if next <= now {
			if !p.owner.log.AwaitResume(ctx) {
				return true
			}
			continue
		}
		var due <-chan time.Time
		if next != never {
			due = time.After(time.Duration(min(next-now, maxSleep.Microseconds())) * time.Microsecond)
		}
		select {
		case <-due:
		case <-p.changed:
		case <-ctx.Done():
		}
	}
	return false
}

func (p *partition) writeMarks(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.sent:
		}
		for more := true; more && partlog.Sleep(ctx, markDelay); {
			more = p.mark(time.Now().Add(-markDelay).UnixMicro())
		}
	}
}

// mark writes the marks of the jobs that were sent by a time, and reports whether others were sent since.
func (p *partition) mark(sentBy int64) (more bool) {
	var holders []alarm
	p.locked(func(m *machine) { holders, more = m.takeUnmarked(sentBy), len(m.unmarked) > 0 })
	for _, holder := range holders {
		if p.reserveWrite(p.log.Writes) {
			p.store(recordKey(markPrefix, holder.key), markValue(holder.at))
		}
	}
	return more
}

// reserveWrite takes a place in the window, for store. It reports false if ctx ends first.
func (p *partition) reserveWrite(ctx context.Context) bool {
	if p.window.Acquire(ctx, 1) != nil {
		return false
	}
	p.writes.Add(1)
	return true
}

func (p *partition) finishWrite() {
	p.window.Release(1)
	p.writes.Done()
}

func (p *partition) store(key, value []byte) {
	p.log.Store(p.log.Number, key, value, func(error) { p.finishWrite() })
}

func (p *partition) review(ctx context.Context) error {
	var counts Counts
	p.locked(func(m *machine) { counts = m.counts })
	if counts.Waiting == 0 || !p.owner.cfg.Orders.Cancels() {
		return nil
	}
	return p.owner.log.Scan(ctx, p.log.Number, func(raw *kgo.Record) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if key, ok := entryKeyOf(raw); ok && p.machine.waiter(key) != nil {
			p.noteIfCancelled(key, raw)
		}
	})
}

// notePassed takes the news that every job which was enqueued before a time has an entry.
func (p *partition) notePassed(ctx context.Context, enqueued int64) {
	ctx, cancel := context.WithTimeout(ctx, progressPoll) // the partition may be another owner's by now
	defer cancel()
	_ = p.log.AtEnd(ctx, func() { p.locked(func(m *machine) { m.passed = max(m.passed, enqueued) }) })
	partlog.Signal(p.changed)
}
