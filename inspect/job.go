package inspect

import (
	"cmp"
	"context"
	"errors"
	"net"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/status"
)

const (
	// Await looks in all topics again after awaitPoll, or after awaitRest times as long as a look took.
	awaitPoll = time.Second
	awaitRest = 4

	// trackedPoll is for a job whose end will be written, unless its record is removed from outside.
	trackedPoll = 30 * time.Second
)

// Job says what has become of a job. Of several with the id, it takes the last enqueued or replayed.
//
// The first call reads the backlog and one partition of the statuses, and later ones only
// what is new. The same goes for the timers and the gates, unless the job is queued or has a status that is no end;
// and for the dead letters, if it has no status. A job that a rule has skipped for another with its id does not hide that one.
func (in *Inspector) Job(ctx context.Context, id string) (JobStatus, error) {
	look, err := in.findJob(ctx, id)
	if err != nil {
		return JobStatus{}, err
	}
	return look.JobStatus, nil
}

// Await returns a job's status once its state has [JobState.Ended]. Beside the error of a
// ctx that has ended, it returns the last that it saw. After its first look it waits out
// trouble with Kafka.
//
// A job that is not tracked takes a second or two to be seen ending, and its success shows as [JobUnknown].
func (in *Inspector) Await(ctx context.Context, id string) (JobStatus, error) {
	var last JobStatus
	for {
		start := time.Now()
		look, err := in.findJob(ctx, id)
		if last.State != "" && passes(err) && idle.Sleep(ctx, awaitPoll) {
			continue
		}
		if err != nil {
			return last, cmp.Or(ctx.Err(), err)
		}
		// A job may have moved between two topics during a look, or been running as it was cancelled.
		if look.State.Ended() && (look.recorded || look.State == last.State) {
			return look.JobStatus, nil
		}
		last = look.JobStatus
		pause := max(awaitPoll, awaitRest*time.Since(start))
		if look.recorded {
			pause = trackedPoll
		}
		if err := in.awaitEnd(ctx, look, pause); err != nil && !passes(err) {
			return last, err
		}
	}
}

// passes reports whether an error is one that a broker's restart can cause.
func passes(err error) bool {
	_, unreachable := errors.AsType[*net.OpError](err)
	return err != nil && !admin.Missing(err) && (unreachable || kafkalog.Retriable(err) || errors.Is(err, admin.ErrBacklogUnknown))
}

// awaitEnd returns early if an end of the job is written. Only another look can tell whether a newer job has its id by then.
func (in *Inspector) awaitEnd(ctx context.Context, look *look, patience time.Duration) error {
	if look.statuses == nil {
		idle.Sleep(ctx, patience)
		return ctx.Err()
	}
	timeout := time.After(patience)
	for tried := int64(-1); ; {
		changed := look.statuses.Changed()
		if offset, ended, _ := look.statuses.index.Find(look.ID, time.Now()); ended && offset != tried {
			tried = offset
			record, err := in.readStatus(ctx, look.statuses, look.ID)
			if err != nil || (record != nil && record.State.Ended() && look.statuses.index.Covers(look.ID, look.job.Born())) {
				return err
			}
		}
		select {
		case <-changed:
		case <-timeout:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// look is one search for a job.
type look struct {
	*sighting
	recorded bool        // a status or a letter says so
	statuses *statusTail // nil without the topic
}

// findJob looks in the order in which a job moves. A status is written before the job leaves its topic.
func (in *Inspector) findJob(ctx context.Context, id string) (*look, error) {
	if id = strings.TrimSpace(id); id == "" {
		return nil, errors.New("the job's id is empty")
	}
	var queued *queuedSighting
	var view *control.View
	var reads errgroup.Group
	reads.Go(func() (err error) {
		queued, err = in.findQueued(ctx, id)
		return err
	})
	reads.Go(func() (err error) {
		view, err = in.readOrdersIfAny(ctx)
		return err
	})
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	statuses, err := in.readStatuses(ctx, id)
	if err != nil {
		return nil, err
	}
	record, err := in.readStatus(ctx, statuses, id)
	if err != nil {
		return nil, err
	}

	isCovered := record != nil && (queued == nil || statuses.index.Covers(id, queued.job.Born()))
	var newer *sighting
	if isCovered && record.State.Ended() {
		if newer, record, err = in.findNewer(ctx, id, statuses); err != nil {
			return nil, err
		}
	}

	l := &look{statuses: statuses}
	switch {
	case newer != nil:
		l.sighting = newer
	case isCovered && record != nil:
		l.sighting, l.recorded = sightingOfStatus(record), true
		waits := !record.State.Ended() && record.State != status.Running
		requeued := queued != nil && queued.writtenAt.After(record.UpdatedAt)
		if waits && (requeued || (!record.Due.IsZero() && record.Due.Before(time.Now()))) {
			l.State, l.Due = JobQueued, time.Time{}
		}
	case queued != nil && !queued.MayHaveEnded:
		l.sighting = queued.sighting
	default:
		if err := in.findWaitingOrDead(ctx, id, queued, l); err != nil {
			return nil, err
		}
	}
	l.applyOrders(view)
	return l, nil
}

// applyOrders applies those that no worker has acted on yet.
func (l *look) applyOrders(view *control.View) {
	if l.State.Ended() || l.State == JobRunning {
		return
	}
	switch cancelled, paused := view.Check(&l.job); {
	case cancelled:
		l.State, l.Due, l.recorded = JobCancelled, time.Time{}, false
	case l.State == JobQueued && (paused || view.QueuePaused()):
		l.State = JobPaused
	}
}

// findWaitingOrDead falls back on a record of the backlog that may have been settled.
func (in *Inspector) findWaitingOrDead(ctx context.Context, id string, queued *queuedSighting, l *look) error {
	var err error
	if l.sighting, err = in.findWaiting(ctx, id); err != nil {
		return err
	}
	if l.sighting != nil && (queued == nil || l.job.Born().Compare(queued.job.Born()) >= 0) {
		return nil
	}
	l.sighting = &sighting{JobStatus: JobStatus{ID: id, State: JobUnknown}}
	var failedAt time.Time
	if queued != nil {
		l.sighting, failedAt = queued.sighting, queued.writtenAt
	}
	newest, _, err := in.DeadLetterPage(ctx, Filter{IDs: []string{id}}, Page{Limit: 1})
	if errors.Is(err, errNoLetterTopic) || (queued != nil && admin.Denied(err)) {
		return nil
	}
	if len(newest) > 0 && !newest[0].FailedAt.Before(failedAt) {
		letter := newest[0]
		l.recorded = true
		l.sighting = &sighting{JobStatus: JobStatus{ID: id, Kind: letter.Kind, State: JobDead, EnqueuedAt: letter.EnqueuedAt, Error: letter.Error, Reason: letter.Reason}}
		if !letter.PayloadAtSource {
			l.letter = &letter.Message
		}
	}
	return err
}
