package runner

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/worker/internal/backlog"
)

const (
	busyTick = 10 * time.Millisecond  // while offsets may be flying past a young job
	holdTick = 50 * time.Millisecond  // between looks at the jobs that are held
	slowTick = 100 * time.Millisecond // while only old jobs run

	// stepOutAfter is how long a worker is full before it gives up its partitions, since its peers may keep to their own.
	stepOutAfter = 5 * time.Second
)

// monitor watches a queue's jobs: it cancels those that are lost, reports those that are
// slow or have waited too long, and sleeps while there are none. It runs none of the user's code.
type monitor struct {
	runner   *Runner
	logEnds  *backlog.LogEnds
	priority *priorityWait

	// handingOver is held while the monitor has jobs that a drain would find nowhere.
	handingOver sync.Mutex

	lookedAt       time.Time
	holdsCheckedAt time.Time
	hadRoomAt      time.Time
}

func (r *Runner) newMonitor(client *kgo.Client) *monitor {
	return &monitor{
		runner: r, logEnds: backlog.NewLogEnds(client, r.cfg.Names),
		priority: &priorityWait{lists: r.lists, queue: r.queue, backlog: r.backlog, wanted: idle.NewSignal()},
	}
}

func (m *monitor) run(ctx context.Context) {
	timer := time.NewTimer(busyTick)
	defer timer.Stop()
	m.lookedAt, m.hadRoomAt = time.Now(), time.Now()
	for {
		pause, hasRoom := m.look(time.Now())
		woken := m.runner.watch
		if pause == busyTick {
			woken = nil
		}
		if timer.Stop(); pause > 0 {
			timer.Reset(pause)
		}
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-woken:
			if hasRoom {
				m.hadRoomAt = time.Now()
			}
			idle.Sleep(ctx, busyTick)
		}
	}
}

// look returns the time until the next look, or 0 if there is nothing to watch; and whether a slot is free.
func (m *monitor) look(now time.Time) (pause time.Duration, hasRoom bool) {
	r, budget := m.runner, m.runner.queue.Budget()
	youngest, oldest, anyRun := r.executor.Check(now, m.logEnds.Behind)
	holding := now.Sub(m.holdsCheckedAt) < holdTick // not looked at, so there may be some
	if !holding {
		m.holdsCheckedAt, holding = now, r.claims.Check(now, m.logEnds.Behind)
	}
	suspectsWait, reserved := m.handOver(now)

	load, full := r.queue.Measure(now.Sub(m.lookedAt), r.scheduler.RoundTrip(), oldest)
	full = full || reserved || r.claims.Unwritable()
	if m.lookedAt = now; !full {
		m.hadRoomAt = now
	}
	if load.Demand(budget.Free()) > 0 {
		r.scheduler.Wake()
	}
	stepsOut := now.Sub(m.hadRoomAt) >= stepOutAfter && !r.hasExpiring()
	for _, c := range r.consumers { // a full worker goes on taking a fair queue's jobs to their gates
		c.SetAbsent(r.draining.Load() || (stepsOut && (!c.IsSlotless() || r.claims.Unwritable())))
	}

	switch {
	case (anyRun && youngest < backlog.SlowJob) || suspectsWait || load.Prefetch > 0:
		pause = busyTick
	case holding:
		pause = holdTick
	case load.Busy+load.Ready+r.executor.Members() > 0 || full || budget.Free() <= 0:
		pause = slowTick
	}
	return pause, load.Busy < load.Slots && !full
}

// handOver gives suspects their turns, and gives up the jobs that have found no slot. During a
// rescue those wait for a write, and passing them on would add many more.
func (m *monitor) handOver(now time.Time) (suspectsWait, poolReserved bool) {
	r := m.runner
	m.handingOver.Lock()
	defer m.handingOver.Unlock()
	suspectsWait, poolReserved = r.suspects.GiveTurns(now)
	if _, rescuing := r.intake.State(); !rescuing && r.policy.Timers {
		r.lists.PassOnWaiting(now, m.priority.patience(now))
	}
	return suspectsWait, poolReserved
}
