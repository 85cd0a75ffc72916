package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	defaultWindow = 2000 // Kafka's, for a group whose own cannot be read

	overdueAfter = time.Minute // of a timer or a tick; longer than a change of owner takes

	// stallWatch is longer than a worker takes to move a slow job out of the window.
	stallWatch = 4 * time.Second
)

// crowded reports whether jobs lie beyond a window that is mostly done.
func crowded(p admin.Progress, window int64) bool {
	return p.SettledAhead() >= window/2 && p.End-p.Unsettled > window && p.Lag > 1
}

func (in *Inspector) examineBacklog(ctx context.Context, r *report, work topology.ShareGroup, limits admin.Limits, paused bool) {
	window := int64(cmp.Or(limits.Window, defaultWindow))
	progress, err := in.progress(ctx, work.Name, work.Topic)
	if unknown, ok := errors.AsType[*shareq.RemedyError](err); ok && errors.Is(err, admin.ErrBacklogUnknown) {
		r.add(SeverityWarning, unknown.Problem, unknown.Remedy, nil)
		return
	}
	if r.fail(err) {
		return
	}
	members, err := in.members(ctx, work.Name, work.Topic)
	if r.fail(err) {
		return
	}
	// examineGroup and examineTopic have reported settings that cannot be read.
	group, _ := admin.GroupSettings(ctx, in.client, work.Name)
	topic, _ := admin.TopicSettings(ctx, in.client, work.Topic)
	retention := topic.Retention()

	var backlog int64
	var oldest time.Duration
	var suspects []admin.Progress
	for _, p := range progress {
		jobs, err := admin.CountJobs(ctx, in.client, work.Topic, p)
		if r.fail(err) {
			return
		}
		backlog += jobs
		if lost := p.Deleted(); lost > 0 {
			r.add(SeverityFault, fmt.Sprintf("partition %d: retention has removed %d unfinished jobs, before offset %d", p.Partition, lost, p.Start),
				"enqueue them again from their origin, and raise retention.ms or keep workers running", nil)
		}
		age, err := admin.OldestAge(ctx, in.client, work.Topic, p)
		if r.fail(err) {
			return
		}
		oldest = max(oldest, age)
		stalled := false
		if p.Backlog() > 0 && !p.Ordered && !strings.EqualFold(group[topology.Isolation].Value, "read_uncommitted") {
			if stalled, err = in.examineTransactions(ctx, r, work, p, window); r.fail(err) {
				return
			}
		}
		// A partition also stands still while all its workers are full, which is no fault.
		if !stalled && !paused && members.subscribed > 0 && crowded(p, window) {
			suspects = append(suspects, p)
		}
	}
	if paused && backlog > 0 && retention > 0 {
		removal := time.Now().Add(retention - oldest).UTC().Format(time.RFC3339)
		r.add(SeverityWarning, fmt.Sprintf("the queue is paused, and retention may remove its oldest job from %s unless a worker runs", removal),
			"keep a worker running, which copies old jobs on in time; or resume it before then", nil)
	} else if retention > 0 && oldest > retention/2 {
		r.add(SeverityWarning, fmt.Sprintf("the oldest unfinished job is %v old, and retention removes it at %v unless a worker with timers runs", oldest.Round(time.Second), retention),
			"raise retention.ms, and add workers", nil)
	}
	if members.workers == 0 && backlog > 0 && !paused {
		r.add(SeverityWarning, fmt.Sprintf("the backlog is %d, and no worker is in the group", backlog), "start a worker", nil)
	}
	if len(suspects) > 0 {
		r.fail(in.watchWindows(ctx, r, work, suspects, window))
	}
}

// watchWindows reports the partitions that still stand where they stood.
func (in *Inspector) watchWindows(ctx context.Context, r *report, work topology.ShareGroup, suspects []admin.Progress, window int64) error {
	if !idle.Sleep(ctx, stallWatch) {
		return ctx.Err()
	}
	now, err := in.progress(ctx, work.Name, work.Topic)
	if err != nil {
		return err
	}
	for _, p := range now {
		if !slices.ContainsFunc(suspects, func(was admin.Progress) bool {
			return was.Partition == p.Partition && was.Unsettled == p.Unsettled && p.SettledAhead() <= was.SettledAhead()
		}) {
			continue
		}
		// The start is exact here: had the last acknowledgement moved it, more jobs would have run since.
		record, err := admin.FirstFrom(ctx, in.client, work.Topic, p, p.Unsettled)
		if err != nil {
			return err
		}
		if record == nil {
			continue
		}
		job := in.parseLive(record, "")
		r.add(SeverityFault, fmt.Sprintf("partition %d is blocked at offset %d by job %q of kind %q: the window of %d offsets is used up, and %d jobs wait",
			p.Partition, p.Unsettled, job.ID, job.Kind, window, p.Lag-1),
			"let that job end, or restart the worker that holds it; workers with timers move a long job out of the window", nil)
	}
	return nil
}

func (in *Inspector) examineTimers(ctx context.Context, r *report, paused bool) {
	if r.fail(admin.CheckGroupRead(ctx, in.client, in.names.Timers)) {
		return
	}
	var overdue, dead int
	r.fail(in.eachTimer(ctx, Filter{}, func(t Timer, _ wait.StoredTimer, _ wire.Copy) bool {
		if t.State != TimerPaused && !paused && time.Since(t.Due) > overdueAfter {
			overdue++
		}
		if t.State == TimerDead {
			dead++
		}
		return true
	}))
	if overdue > 0 {
		r.add(SeverityWarning, fmt.Sprintf("%d timers are more than %v overdue", overdue, overdueAfter),
			"start a worker, or more if all slots are busy; otherwise a worker's log says why it cannot fire them", nil)
	}
	if dead > 0 {
		r.add(SeverityWarning, fmt.Sprintf("%d dead letters wait as timers, because their topic could not be written or HandleDeadLetter failed", dead),
			"fix the cause that the workers log; they go on by themselves", nil)
	}
	in.examineSchedules(ctx, r)
}
