package exact

import (
	"time"

	"github.com/shareq-go/shareq/test/sim"
)

func (w *world) strike(f sim.Fault) {
	w.history.note(w.now, "fault %v", f)
	p, until := w.processes[f.Worker], w.now.Add(f.Length)
	switch f.Kind {
	case sim.Kill, sim.Stop:
		w.downUntil[f.Worker] = until
		if !p.isDead && f.Kind == sim.Kill {
			p.die()
		} else if !p.isDraining() {
			p.AfterFunc(0, p.drain)
		}
	case sim.Freeze:
		p.frozenUntil = until
	case sim.Cut:
		p.cutOff(w.now.Add(f.Length/10), false)
	case sim.Hang:
		p.cutOff(until, true)
	case sim.Outage:
		for _, p := range w.processes {
			p.cutOff(until.Add(w.between(0, 3*time.Second)), w.random.IntN(2) == 0)
			p.closeSessions()
		}
	case sim.MoveLeaders: // locks are not persisted, and their holders hear of it with their next request
		w.shared[w.random.IntN(len(w.shared))].takeBack(func(*delivery) bool { return true })
	case sim.SlowWrites:
		w.topics[f.Topic].slowUntil = until
	case sim.DenyWrites:
		w.topics[f.Topic].deniedUntil = until
	}
}

func (p *process) cutOff(until time.Time, hangs bool) {
	if p.isConnected() && !hangs {
		p.closeSessions()
	}
	p.cutOffUntil, p.hangs = until, hangs
}

// restart is a supervisor, which starts a worker again soon after it has ended unless a fault keeps it down.
func (w *world) restart(worker int) {
	w.after(w.between(100*time.Millisecond, 2*time.Second), func() {
		if w.now.Before(w.downUntil[worker]) {
			w.restart(worker)
		} else {
			w.startProcess(worker)
		}
	})
}
