package exact

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/tail"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/sim"
	"github.com/shareq-go/shareq/test/workload"
	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/pool"
	"github.com/shareq-go/shareq/worker/internal/quarantine"
)

// tick is the time between two looks of a process at all that it waits for.
const tick = 50 * time.Millisecond

// process is one life of a worker.
type process struct {
	*world
	worker, number int

	isDead      bool
	frozenUntil time.Time
	cutOffUntil time.Time
	hangs       bool      // while it is cut off, its connections stay open
	heardAt     time.Time // when it last had an answer from Kafka
	troubledAt  time.Time // when it last had none
	stopBy      time.Time // zero until it drains

	orders   control.View
	claims   *claim.Manager
	suspects *quarantine.Quarantine
	slots    slots
	locks    []*lock
	owners   []*owner
	pacer    pacer
}

func (w *world) startProcess(worker int) {
	w.started++
	p := &process{world: w, worker: worker, number: w.started}
	p.slots.process, p.pacer.process, p.pacer.allowance = p, p, wait.FirstAllowance
	budget := pool.NewBudget(64 << 20)
	p.suspects = quarantine.New(quarantine.Config{
		Lease: workload.Lease, Slots: w.Slots, Budget: budget, Jitter: w.random.Float64,
		Reserve: p.slots.reserve, Busy: func() int { return len(p.slots.running) },
	})
	claims := claim.Config{
		Policy: &w.policy, Store: p.newStore(), Orders: &p.orders, Budget: budget, Events: w.metrics,
		Log: slog.New(slog.DiscardHandler), Worker: p.String(), Clock: p,
		VacantSlots: p.slots.demand, CallKey: p.callKey, QueuePartitions: func() int { return sim.QueuePartitions },
		Reopened: p.slots.reopened, Changed: func() {}, Suspects: p.suspects.Count,
		Homes: &homes{process: p, bids: map[int32]*wait.Bids{}}, Expect: func(change int) { p.slots.expected += change },
	}
	if w.Hook {
		claims.CallHook = p.callHook
	}
	p.claims, w.processes[worker] = claim.NewManager(claims), p
	p.AfterFunc(p.between(0, tick), p.look)
}

func (p *process) String() string { return fmt.Sprintf("worker %d, process %d", p.worker, p.number) }

// Now and AfterFunc make a process a [claim.Clock].
func (p *process) Now() time.Time { return p.now }

func (p *process) AfterFunc(pause time.Duration, run func()) claim.Timer {
	e := p.after(pause, run)
	e.process = p
	return e
}

func (p *process) soon(run func()) { p.AfterFunc(p.latency(), run) }

func (p *process) isConnected() bool { return !p.now.Before(p.cutOffUntil) }
func (p *process) isFair() bool      { return p.worker < p.FairWorkers }
func (p *process) isDraining() bool  { return !p.stopBy.IsZero() }

// isHalted reports whether no job may start: the queue is paused, or may be.
func (p *process) isHalted() bool {
	return p.orders.QueuePaused() || p.now.Sub(p.heardAt) > tail.StaleAfter
}

func (p *process) look() {
	p.AfterFunc(tick, p.look)
	if p.now.Sub(p.heardAt) > 3*time.Second && !p.heardAt.IsZero() {
		p.troubledAt = p.now
	}
	if p.isConnected() {
		p.heardAt = p.now
		p.renewLocks()
		p.followOrders()
		p.pacer.look()
		for _, o := range slices.Clone(p.owners) {
			o.look()
		}
		p.fetch()
	}
	p.slots.look()
	if !p.isDead {
		p.claims.Check(p.now, behind)
		p.suspects.GiveTurns(p.now)
		p.goOnDraining()
	}
}

func behind(c *claim.Claim, _ time.Duration) int64 { return c.Lock().Behind() }

func (p *process) renewLocks() {
	p.locks = slices.DeleteFunc(p.locks, func(l *lock) bool {
		if l.Remaining(p.now) > 0 && l.partition.renew(l) {
			return false
		}
		l.expires = time.Time{}
		return true
	})
}

func (p *process) followOrders() {
	for _, raw := range p.topics[p.names.Control].partitions[control.Orders].from(p.orders.Progress().End) {
		p.orders.Apply(raw)
	}
	if changes := p.orders.TakeChanges(); !changes.IsEmpty() {
		p.slots.stopCancelled()
		for _, o := range p.owners {
			o.changes.Add(changes)
		}
	}
}

// fetch takes a little more than the free slots need. It opens the late records first, as the intake does.
func (p *process) fetch() {
	if p.isDraining() || p.isHalted() || p.claims.Unwritable() {
		return
	}
	if p.isFair() && !p.Ordered && p.slots.rescues == 0 {
		p.fetchForGates()
	}
	if p.slots.demand() == 0 {
		return
	}
	var fetched []*lock
	most := min(p.slots.demand()+p.random.IntN(3), 1+p.random.IntN(20))
	for _, i := range p.random.Perm(len(p.shared)) {
		for len(fetched) < most {
			l := p.shared[i].acquire(p)
			if l == nil {
				break
			}
			fetched = append(fetched, l)
		}
	}
	p.locks = append(p.locks, fetched...)
	slices.SortStableFunc(fetched, func(a, b *lock) int { return b.deliveries - a.deliveries })
	for _, l := range fetched {
		p.slots.add(p.open(l), l.partition.topic.name == p.names.Retry)
	}
}

// fetchForGates takes jobs of a fair queue's own topic, which need no slot.
func (p *process) fetchForGates() {
	from := p.shared[p.random.IntN(sim.QueuePartitions)]
	for n := p.random.IntN(20); n > 0; n-- {
		if l := from.acquire(p); l != nil {
			p.locks = append(p.locks, l)
			p.slots.add(p.open(l), true)
		}
	}
}

func (p *process) open(l *lock) *claim.Claim {
	c, from := new(claim.Claim), l.partition.topic
	c.Read(l.partition.at(l.offset), from.id, from.name == p.names.Retry, p.kinds.Names, nil)
	kind := p.kinds.Find(c.Job.Kind)
	if p.isFair() {
		kind = p.fairKinds.Find(c.Job.Kind)
	}
	c.Facts.Deliveries, c.Facts.MaxAttempts = l.deliveries, kind.Retry.MaxAttempts
	c.KeepStatus, c.Rules, c.HasSteps = kind.KeepStatus, kind.Rules, kind.HasSteps
	p.claims.Open(c, l)
	return c
}

func (p *process) callKey(r *rule.Keyed, value []byte, _ *sealing.Subject, done func(*rule.Keyed, rule.Use, error)) {
	use, err := r.UseOf(value)
	p.soon(func() { done(r, use, err) })
}

func (p *process) callHook(c *claim.Claim, _ shareq.DeadLetter, done func(failed bool)) {
	job := p.planOf(c.Job.Value).Job
	failed := p.Strictness == checker.AtLeastOnce && p.random.IntN(3) == 0
	p.AfterFunc(p.between(0, time.Second), func() {
		p.result.Hooked[job] = p.result.Hooked[job] || !failed
		done(failed)
	})
}

// drain begins what the runner does when its worker is told to stop.
func (p *process) drain() {
	p.stopBy = p.now.Add(workload.ShutdownTimeout)
	p.claims.Stop()
	p.suspects.Close(p.now)
	p.slots.passOn(p.now)
}

func (p *process) goOnDraining() {
	if !p.isDraining() {
		return
	}
	if p.now.After(p.stopBy) {
		p.slots.interruptAll(shareq.ErrShutdown)
	}
	hasAcks := slices.ContainsFunc(p.locks, func(l *lock) bool { return l.Remaining(p.now) > 0 })
	isDone := len(p.slots.running)+len(p.owners) == 0 && p.claims.Idle() && !hasAcks
	if isDone || p.now.Sub(p.stopBy) > 3*time.Second {
		p.claims.Close()
		p.die()
	}
}

// die ends the process at once. The broker takes its records back as soon as it sees its connections close.
func (p *process) die() {
	p.isDead = true
	p.history.note(p.now, "%v has ended", p)
	if p.isConnected() {
		p.closeSessions()
	}
	p.restart(p.worker)
}

func (p *process) closeSessions() {
	for _, s := range p.shared {
		s.takeBack(func(d *delivery) bool { return d.holder.process == p })
	}
	for _, l := range p.locks {
		l.expires = time.Time{}
	}
}
