package worker

import (
	"context"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	busyTick = 10 * time.Millisecond  // while offsets may be flying past a young job
	slowTick = 100 * time.Millisecond // while only old jobs run

	minLeaseAge = 20 * time.Millisecond // younger jobs end before a lease could be written
	slowJob     = time.Second           // from here on the log's end counts, not only what we fetched
	passOnAfter = time.Second           // unstarted for this long, a job goes to another worker
	stepOutAt   = 5 * time.Second       // full for this long, the worker gives up its partitions
	stuckAfter  = 5 * time.Second       // overdue for this long, a handler is reported
)

// logEnds is the end offset of each partition of the topics that the worker reads.
type logEnds map[wire.Position]int64

// supervise watches the pool until ctx ends: it cancels jobs that are lost, leases
// those that are slow, and passes on those that wait.
func (w *Worker) supervise(ctx context.Context) {
	timer := time.NewTimer(busyTick)
	defer timer.Stop()
	last, roomAt := time.Now(), time.Now()
	for {
		now := time.Now()
		young := w.checkRunning(now)
		if w.rules.timers {
			w.passOnQueued(w.pool.takeQueued(now.Add(-passOnAfter), maxWriting-int(w.writing.Load())))
		}
		state, full := w.pool.measure(now.Sub(last), w.budget.RoundTrip())
		full = full || w.unwritable.Load() > 0
		if last = now; !full {
			roomAt = now
		}
		if state.demand().Records > 0 {
			w.budget.Wake()
		}
		w.setAbsent(now.Sub(roomAt) >= stepOutAt)

		nudged := w.nudge
		switch {
		case young || state.prefetch > 0:
			nudged = nil
			timer.Reset(busyTick)
		case state.busy+state.queued > 0 || full:
			timer.Reset(slowTick)
		default:
			timer.Stop()
		}
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-nudged:
			if state.busy < state.slots && !full {
				roomAt = time.Now()
			}
			sleep(ctx, busyTick)
		}
	}
}

func (w *Worker) nudgeSupervisor() {
	select {
	case w.nudge <- struct{}{}:
	default:
	}
}

// checkRunning reports whether some job is young.
func (w *Worker) checkRunning(now time.Time) (young bool) {
	var lost, newlyStuck []*job
	stuck, wantEnds, ends := 0, false, *w.logEnds.Load()
	w.pool.eachRunning(func(j *job) {
		if j.seenAt.IsZero() {
			j.seenAt = now
		}
		age := now.Sub(j.seenAt)
		young = young || age < slowJob
		if isStuck, news := j.run.Load().checkStuck(now); isStuck {
			if stuck++; news {
				newlyStuck = append(newlyStuck, j)
			}
		}
		switch {
		case !j.owned(now):
			if j.run.Load().interrupt(shareq.ErrLockLost) {
				lost = append(lost, j)
			}
		case w.rules.timers && j.lease.Load() == nil:
			behind := j.record.Behind()
			if age >= slowJob {
				wantEnds = true
				behind = max(behind, ends[wire.Position{Topic: j.record.Topic, Partition: j.record.Partition}]-j.record.Offset)
			}
			if age >= w.cfg.Lease || age >= minLeaseAge && w.holdsUpPartition(behind) {
				w.startLease(j)
			}
		}
	})
	w.stuck.Store(int64(stuck))
	for _, j := range lost {
		if l := j.lease.Load(); l != nil && l.ends.Load() != nil {
			w.metrics.locksLost.Inc() // the consumer counts the locks
		}
		w.log.Warn("lost the lock on a running job, which is cancelled and will start again", "job", j)
	}
	for _, j := range newlyStuck {
		w.log.Error("a handler ignores its context and keeps its slot", "job", j)
	}
	if wantEnds {
		select {
		case w.wantLogEnds <- struct{}{}:
		default:
		}
	}
	return young
}

// holdsUpPartition reports whether a lock so far behind will soon fill the window.
func (w *Worker) holdsUpPartition(behind int64) bool { return behind >= int64(w.window/2) }

// watchLogEnds serves a worker that fetches too little to see how far others have come.
func (w *Worker) watchLogEnds(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.wantLogEnds:
		}
		ends := logEnds{}
		for _, topic := range []string{w.names.Queue, w.names.Retry} {
			spans, _ := kafkalog.Spans(ctx, w.store.client, topic) // without them, a lease comes by age
			for _, span := range spans {
				ends[wire.Position{Topic: topic, Partition: span.Partition}] = span.End
			}
		}
		w.logEnds.Store(&ends)
		sleep(ctx, slowJob)
	}
}

func (w *Worker) setAbsent(absent bool) {
	for _, c := range w.consumers {
		c.SetAbsent(absent || w.isDraining())
	}
}
