package owner

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/wait"
)

const (
	// A partition's steps that are under way. For timers, that bounds the jobs that are sent and
	// have no tombstone yet, and so the duplicates after a crash.
	timerWindow = 128
	gateWindow  = 1024

	// A mark is written between one and two markDelay after its job was sent. A job that has
	// ended by then needs none, and one that has not is repeated if the owner dies meanwhile.
	markDelay = 25 * time.Millisecond

	maxSleep = time.Minute // bounds the effect of a clock that is set
)

// partition runs the machine of one partition. It is a [partlog.State].
type partition struct {
	owner *Owner
	log   *partlog.Partition
	turn  *turn

	wake, sent, changed idle.Signal // wake the rounds, the marks and the mover

	window     *semaphore.Weighted
	windowSize int64
	underWay   sync.WaitGroup
	dueGates   int // its part of the owner's; only its rounds use it

	mu        sync.Mutex
	machine   *wait.Machine // another after each reset
	wakeAt    int64         // until when the rounds sleep, in Unix microseconds; 0 if they do not
	changes   wait.Changes  // that have yet to be reviewed
	snapshots snapshotTimes
}

func (o *Owner) newPartition(log *partlog.Partition) partlog.State {
	p := &partition{
		owner: o, log: log, windowSize: gateWindow,
		wake: idle.NewSignal(), sent: idle.NewSignal(), changed: idle.NewSignal(),
	}
	if o.cfg.Holds == wait.Timers {
		p.windowSize = timerWindow
	}
	p.window, p.turn = semaphore.NewWeighted(p.windowSize), &turn{pacer: o.cfg.Pacer, wake: p.wake}
	p.Reset()
	return p
}

func (p *partition) locked(use func(*wait.Machine)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	use(p.machine)
}

// change is locked for what may give the machine something to do.
func (p *partition) change(use func(*wait.Machine)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	use(p.machine)
	p.wakeIfSooner()
}

// wakeIfSooner needs mu.
func (p *partition) wakeIfSooner() {
	if p.wakeAt == 0 {
		return
	}
	sooner := p.machine.Next(true) < p.wakeAt && p.machine.Next(p.turn.hasRoom()) < p.wakeAt
	if sooner || p.hasLongTail() {
		p.wakeAt = 0
		p.wake.Send()
	}
}

func (p *partition) Apply(raw *kgo.Record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m := p.machine
	hadNewer := m.HasNewer()
	if replaced := m.Apply(raw); replaced != 0 {
		p.owner.cache.take(p.log.Number, replaced)
		p.changed.Send()
	}
	if m.HasNewer() && !hadNewer {
		p.log.Logger.Warn("jobs that wait in a newer format are left for a newer worker", "offset", raw.Offset)
	}
	if name, ok := m.Shadows(raw); ok {
		p.log.Logger.Error("a stored schedule has the name of one in this worker's code, and does not tick; rename or delete one", "schedule", name)
	}
	p.keepIfSoon(raw)
	p.wakeIfSooner()
}

// keepIfSoon needs mu.
func (p *partition) keepIfSoon(raw *kgo.Record) {
	if raw.Value == nil {
		return
	}
	cache, now := p.owner.cache, time.Now()
	room := cache.limit / int(max(p.owner.owned.Load(), 1)) / cacheCost(raw)
	if p.machine.ComesSoon(raw, now, room) {
		cache.keep(raw, now)
	}
}

func (p *partition) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	cfg := &p.owner.cfg
	p.machine = wait.New(wait.Config{
		Topic: cfg.Holds, Partition: p.log.Number, Spread: cfg.Spread,
		Rules: cfg.Rules, Orders: cfg.Orders, Stepped: cfg.Stepped, InCode: p.owner.inCode,
	})
	p.owner.cache.dropPartition(p.log.Number)
}

func (p *partition) Run(ctx context.Context) {
	p.owner.owned.Add(1)
	defer p.owner.owned.Add(-1)
	defer p.turn.leave()
	defer p.setDueGates(0)
	var others sync.WaitGroup
	if p.owner.cfg.Holds == wait.Gates {
		others.Go(func() { p.writeMarks(ctx) })
	}
	if p.owner.cfg.OrderedQueue != "" {
		others.Go(func() { p.moveQueue(ctx) })
	}
	if len(p.owner.cfg.Periodic) > 0 {
		others.Go(func() { p.runSchedules(ctx) })
	}
	for mustProbe := p.owner.cfg.Holds == wait.Gates; p.awaitWork(ctx); mustProbe = false {
		if mustProbe && p.log.Probe(ctx, wait.ProbeKey()) != nil {
			break
		}
		p.runRound(ctx)
		if snapshot := p.takeSnapshot(ctx); snapshot != nil {
			others.Go(func() { p.storeSnapshot(ctx, snapshot) })
		}
		p.changed.Send()
	}
	others.Wait()
	p.underWay.Wait()
	p.mark(time.Now().Add(time.Hour)) // all, so that the next owner repeats no job
	p.underWay.Wait()
}

// awaitWork reports false if ctx ends first.
func (p *partition) awaitWork(ctx context.Context) bool {
	for ctx.Err() == nil {
		var pause time.Duration
		p.locked(func(m *wait.Machine) {
			now := time.Now()
			p.wakeAt = min(m.Next(p.turn.hasRoom()), now.Add(maxSleep).UnixMicro())
			if pause = time.UnixMicro(p.wakeAt).Sub(now); pause <= 0 || p.wantsSnapshot(now) {
				p.wakeAt, pause = 0, 0
			}
		})
		if pause == 0 {
			if wasHalted := p.owner.log.AwaitResume(ctx); !wasHalted {
				return true
			}
			continue
		}
		p.turn.pass()
		select {
		case <-time.After(pause):
		case <-p.wake:
		case <-ctx.Done():
		}
	}
	return false
}

func (p *partition) writeMarks(ctx context.Context) {
	for p.sent.Await(ctx) {
		for more := true; more && idle.Sleep(ctx, markDelay); {
			more = p.mark(time.Now().Add(-markDelay))
		}
	}
}

// mark writes the marks of the jobs that were sent by a time, and reports whether others were sent since.
func (p *partition) mark(sentBy time.Time) (more bool) {
	r := &round{partition: p, ctx: p.log.Writes}
	var steps []wait.Step
	p.locked(func(m *wait.Machine) { r.decider, steps, more = m, m.Marks(sentBy), m.HasUnmarked() })
	for i := range steps {
		r.runWithoutRecord(&steps[i])
	}
	return more
}

// review reads the waits that new orders may be about.
func (p *partition) review(ctx context.Context) error {
	var changes wait.Changes
	var offsets []int64
	p.locked(func(m *wait.Machine) {
		if changes, p.changes = p.changes, changes; !changes.IsEmpty() {
			offsets = m.Affected(changes)
		}
	})
	err := p.log.Pick(ctx, offsets, func(raw *kgo.Record) {
		p.change(func(m *wait.Machine) {
			m.Reconsider(raw)
			p.keepIfSoon(raw)
		})
	})
	if err != nil {
		p.locked(func(*wait.Machine) { p.changes.Add(changes) })
	}
	return err
}

// tell gives the machine some news, once that has every record which was confirmed before the call.
func (p *partition) tell(ctx context.Context, news func(*wait.Machine)) {
	ctx, cancel := context.WithTimeout(ctx, progressPoll) // the partition may be another owner's by now
	defer cancel()
	_ = p.log.AtEnd(ctx, func() { p.change(news) })
}

func (p *partition) awaitsSignals() (awaits bool) {
	p.locked(func(m *wait.Machine) { awaits = m.AwaitsSignals() })
	return awaits
}

func (p *partition) setDueGates(count int) {
	p.owner.dueGates.Add(int64(count - p.dueGates))
	p.dueGates = count
}
