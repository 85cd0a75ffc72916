package worker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/timer"
)

// exitLease is the time that a process gets to exit with handlers still running.
const exitLease = 15 * time.Second

// lease stands in for a lock, which would hold up the partition and dies with its
// connection. It is a timer that is pushed back for as long as the job runs.
type lease struct {
	key  string
	ends atomic.Pointer[time.Time] // nil until the first write is confirmed

	handedOff chan struct{} // closed once the record is accepted
	quit      func()
	done      chan struct{} // closed once nothing more will be written
	tooLarge  bool          // the job does not fit in a timer; read after done
}

func (l *lease) covers(now time.Time) bool {
	ends := l.ends.Load()
	return ends != nil && now.Before(*ends)
}

// stop returns once no extension can overtake the next write.
func (l *lease) stop() {
	l.quit()
	<-l.done
}

// startLease trades a job's lock for a lease, in the background.
func (w *Worker) startLease(j *job) *lease {
	quit := make(chan struct{})
	l := &lease{key: timer.NewKey(), handedOff: make(chan struct{}), quit: sync.OnceFunc(func() { close(quit) }), done: make(chan struct{})}
	j.lease.Store(l)
	lapsed := j.unchanged(wait)
	lapsed.suspicion++
	w.goAside(func() {
		defer close(l.done)
		for w.extend(j, l, lapsed, quit) {
		}
	})
	return l
}

// extend writes the lease once, waits, and reports whether to write it again.
func (w *Worker) extend(j *job, l *lease, lapsed verdict, quit <-chan struct{}) bool {
	ends := time.Now().Add(w.cfg.Lease)
	fires := ends.Add(w.cfg.Lease / 10) // the timers' owner has a clock of its own
	lapsed.due = fires
	err := w.attemptWrite(func(ctx context.Context) error { return w.store.setTimer(ctx, l.key, fires, true, j.successor(lapsed)) })
	if l.tooLarge = errors.Is(err, kerr.MessageTooLarge); l.tooLarge || !j.owned(time.Now()) || j.lockLost() {
		return false
	}
	pause := writePause
	if err == nil {
		pause = w.cfg.Lease / 4
		if l.ends.Swap(&ends) == nil {
			w.metrics.leased.Inc()
			w.goAside(func() {
				// If this is lost the job may start elsewhere too, but the lease is all that is sure to remain.
				_ = j.record.SettleAndWait(w.writes, share.Accept)
				close(l.handedOff)
			})
		}
	}
	select {
	case <-time.After(pause):
		return true
	case <-quit:
	case <-w.writes.Done():
	}
	return false
}

// endLease deletes the timer, even one whose write was never confirmed.
func (w *Worker) endLease(j *job, l *lease) {
	giveUp := time.Now().Add(w.cfg.Lease)
	for {
		err := w.attemptWrite(func(ctx context.Context) error { return w.store.deleteTimer(ctx, l.key) })
		if err == nil {
			return
		}
		if time.Now().After(giveUp) || !sleep(w.writes, writePause) {
			w.log.Warn("cannot end a job's lease, so the job may run again", "job", j, "error", err)
			return
		}
	}
}

// leaveBehind covers a job whose handler outlives the worker. Its lease lapses
// after the process has had time to exit, and that counts as no crash.
func (w *Worker) leaveBehind(j *job) {
	key := timer.NewKey()
	if l := j.lease.Load(); l != nil {
		l.stop()
		key = l.key
	}
	v := j.unchanged(wait)
	v.due = time.Now().Add(2*finishTimeout + min(w.cfg.Lease, exitLease))
	if w.insist(j, func(ctx context.Context) error { return w.store.setTimer(ctx, key, v.due, true, j.successor(v)) }) == nil {
		j.record.Settle(share.Accept)
	}
}
