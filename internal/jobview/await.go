package jobview

import (
	"cmp"
	"context"
	"errors"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/status"
)

const (
	// Await looks in all stores again after awaitPoll, or after awaitRest times as long as a look took.
	awaitPoll = time.Second
	awaitRest = 4

	// trackedPoll is for a job whose end will be written, unless its record is removed from outside.
	trackedPoll = 30 * time.Second
)

// Await returns a job once it has ended. Beside an error it returns the last that it saw, or nil.
func (v *View) Await(ctx context.Context, id string) (last *Job, err error) {
	if v.queue.Config.StatusesOnly {
		return v.awaitStatus(ctx, id)
	}
	var awaited *Job // the last that had not ended
	for {
		start := time.Now()
		found, err := v.Find(ctx, []string{id}, 0)
		if last != nil && passes(err) && idle.Sleep(ctx, awaitPoll) {
			continue
		}
		if err != nil {
			return last, cmp.Or(ctx.Err(), err)
		}
		job := found[0]
		if awaited != nil && isEarlierEnd(job, awaited) {
			job = unknown(id) // the awaited job has left no status
		}
		hasEnded := job.State.Ended() || job.State == Unknown
		// Any other end may be that of a job which was between two stores during the look, or whose replay was.
		isRecorded := (job.Store == Statuses || job.Store == Letters) && job.State != status.Replayed
		if hasEnded && (isRecorded || (last != nil && last.State == job.State)) {
			return job, nil
		}
		last = job
		pause := max(awaitPoll, awaitRest*time.Since(start))
		if !hasEnded {
			awaited = job
		}
		if !hasEnded && !job.Untracked && !job.Cancelling {
			pause = trackedPoll
		}
		if err := v.awaitEnd(ctx, job, pause); err != nil && !passes(err) {
			return last, err
		}
	}
}

// isEarlierEnd reports whether an end is that of a job before the awaited one. A tracked end always counts, since the awaited
// job would have replaced it unless it gave way. The last release's letters have no birth, so they go by their time.
func isEarlierEnd(end, awaited *Job) bool {
	if !awaited.Untracked || !end.Untracked || !end.State.Ended() {
		return false
	}
	if end.Store == Letters && end.Copy.Birth.Topic == "" {
		return end.At.UnixMilli() < awaited.Birth.Millis
	}
	return end.Birth.Compare(awaited.Birth) < 0
}

// passes reports whether an error is one that a broker's restart can cause.
func passes(err error) bool {
	_, unreachable := errors.AsType[*net.OpError](err)
	return err != nil && !admin.Missing(err) && (unreachable || kafkalog.Retriable(err) || errors.Is(err, admin.ErrBacklogUnknown))
}

// awaitEnd returns once a status says that the job has ended, or after some time. Only another
// look can tell whether a newer job has its id by then.
func (v *View) awaitEnd(ctx context.Context, job *Job, patience time.Duration) error {
	orders, err := v.queue.Orders.ReadIfAny(ctx)
	if err != nil {
		return err
	}
	spread, err := v.Statuses.spread(ctx, orders, kmsg.ACLOperationRead)
	if err != nil {
		return err
	}
	if spread == 0 {
		idle.Sleep(ctx, patience)
		return ctx.Err()
	}
	t, err := v.Statuses.read(ctx, partlog.PartitionOf([]byte(job.ID), spread))
	isNew := job.State == Unknown && v.queue.Config.StatusesOnly // so any end is its own
	for timeout := time.After(patience); err == nil; {
		changed := t.Changed()
		if _, ended, _ := t.index.Find(job.ID, time.Now()); ended && !job.State.Ended() && (isNew || t.index.Covers(job.ID, job.Birth)) {
			return nil
		}
		select {
		case <-changed:
		case <-timeout:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}
