package inspect

import (
	"context"
	"slices"
	"time"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
)

var stateOfTimer = map[TimerState]JobState{
	TimerWaiting: JobQueued, TimerDue: JobQueued, TimerPaused: JobPaused, TimerRunning: JobRunning, TimerDead: JobDead,
	timerCancelled: JobCancelled,
}

// findWaiting returns the newest job with an id that is among the timers or at a gate, or nil. A holder
// that is in no timer has been sent since the backlog was read.
func (in *Inspector) findWaiting(ctx context.Context, id string) (newest *sighting, err error) {
	if in.cfg.DisableTimers {
		return nil, nil
	}
	consider := func(job *wire.Copy, state JobState, winsTie bool) {
		s := sightingOfLink(job, id, state)
		if s == nil {
			return
		}
		order := 1
		if newest != nil {
			order = s.job.Born().Compare(newest.job.Born())
		}
		if order > 0 || (order == 0 && winsTie) {
			s.job.Key, s.job.Value, s.job.Headers = wire.Clone(s.job.Key, s.job.Value, s.job.Headers)
			newest = s
		}
	}
	if exists, err := in.exists(ctx, in.names.Timers); err != nil || !exists {
		return nil, err
	}
	err = in.readTimers(ctx, func() error {
		return in.timers.FindTimers(ctx, id, func(stored wait.StoredTimer) {
			t, job := in.parseTimer(stored)
			consider(&job, stateOfTimer[t.State], false)
		})
	})
	if err != nil {
		return nil, err
	}
	err = in.readGates(ctx, func() error {
		return in.gates.FindEntries(ctx, id, func(e wait.StoredEntry) {
			switch {
			case e.Holding:
				consider(&e.Job, JobQueued, false)
			case e.Rule.Type == rule.Debounce && e.Job.Due.After(time.Now()):
				consider(&e.Job, JobQueued, true) // which shows as scheduled or retrying
			default:
				consider(&e.Job, JobWaiting, true)
			}
		})
	})
	return newest, err
}

// findNewer is for an id whose status is an end. The id may have been used again by a job that has no status
// yet, such as one in an ordered queue or a later link. If there is none, it returns the status as it is afterwards.
func (in *Inspector) findNewer(ctx context.Context, id string, statuses *statusTail) (*sighting, *status.Record, error) {
	findQueued := func(ctx context.Context, id string) (*sighting, error) {
		queued, err := in.findQueued(ctx, id)
		if queued == nil {
			return nil, err
		}
		return queued.sighting, err
	}
	var found []*sighting
	// A job moves between the waits and the retry topic, so one look at each could miss it.
	for _, find := range []func(context.Context, string) (*sighting, error){in.findWaiting, findQueued, in.findWaiting} {
		s, err := find(ctx, id)
		if err != nil {
			return nil, nil, err
		}
		found = append(found, s)
	}
	if err := admin.RideOut(ctx, func() error { return statuses.Sync(ctx, in.client) }); err != nil {
		return nil, nil, err
	}
	for _, s := range slices.Backward(found) {
		if s != nil && !statuses.index.Covers(id, s.job.Born()) {
			return s, nil, nil
		}
	}
	record, err := in.readStatus(ctx, statuses, id)
	return nil, record, err
}
