package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/topology"
)

const (
	defaultWindow = 2000 // Kafka's, for a group whose own cannot be read

	// stallWatch is longer than a worker takes to move a slow job out of the window.
	stallWatch = 4 * time.Second
)

// crowded reports whether jobs lie beyond a window that is mostly done.
func crowded(p admin.Progress, window int64) bool {
	return p.SettledAhead() >= window/2 && p.End-p.Unsettled > window && p.Lag > 1
}

func (d *doctor) examineBacklog(ctx context.Context, r *report, work topology.ShareGroup, limits admin.Limits, paused bool) {
	window := int64(cmp.Or(limits.Window, defaultWindow))
	progress, err := d.queue.Progress(ctx, work.Name, work.Topic)
	if errors.Is(err, admin.ErrBacklogUnknown) { // the queue's health says so
		return
	}
	if r.fail(err) {
		return
	}
	members, err := d.queue.Members(ctx, work.Name, work.Topic)
	if r.fail(err) {
		return
	}
	// examineGroup and examineTopic have reported settings that cannot be read.
	group, _ := admin.GroupSettings(ctx, d.queue.Client, work.Name)
	topic, _ := admin.TopicSettings(ctx, d.queue.Client, work.Topic)
	retention := topic.Retention()

	var backlog int64
	var oldest time.Duration
	var suspects []admin.Progress
	for _, p := range progress {
		jobs, err := admin.CountJobs(ctx, d.queue.Client, work.Topic, p)
		if r.fail(err) {
			return
		}
		backlog += jobs
		if lost := p.Deleted(); lost > 0 {
			r.add(Fault, harmLost, fmt.Sprintf("partition %d: retention has removed %d unfinished jobs, before offset %d", p.Partition, lost, p.Start),
				"enqueue them again from their origin, and raise retention.ms or keep workers running")
		}
		age, err := admin.OldestAge(ctx, d.queue.Client, work.Topic, p)
		if r.fail(err) {
			return
		}
		oldest = max(oldest, age)
		stalled := false
		if p.Backlog() > 0 && !p.Ordered && !strings.EqualFold(group[topology.Isolation].Value, "read_uncommitted") {
			if stalled, err = d.examineTransactions(ctx, r, work, p, window); r.fail(err) {
				return
			}
		}
		// A partition also stands still while all its workers are full, which is no fault.
		if !stalled && !paused && members.Subscribed > 0 && crowded(p, window) {
			suspects = append(suspects, p)
		}
	}
	if paused && backlog > 0 && retention > 0 {
		removal := time.Now().Add(retention - oldest).UTC().Format(time.RFC3339)
		r.add(Warning, harmLoss, fmt.Sprintf("the queue is paused, and retention may remove its oldest job from %s unless a worker runs", removal),
			"keep a worker running, which copies old jobs on in time; or resume it before then")
	} else if retention > 0 && oldest > retention/2 {
		r.add(Warning, harmLoss, fmt.Sprintf("the oldest unfinished job is %v old, and retention removes it at %v unless a worker with timers runs", oldest.Round(time.Second), retention),
			"raise retention.ms, and add workers")
	}
	if len(suspects) > 0 {
		r.fail(d.watchWindows(ctx, r, work, suspects, window))
	}
}

// watchWindows reports the partitions that still stand where they stood.
func (d *doctor) watchWindows(ctx context.Context, r *report, work topology.ShareGroup, suspects []admin.Progress, window int64) error {
	if !idle.Sleep(ctx, stallWatch) {
		return ctx.Err()
	}
	now, err := d.queue.Progress(ctx, work.Name, work.Topic)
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
		record, err := admin.FirstFrom(ctx, d.queue.Client, work.Topic, p, p.Unsettled)
		if err != nil {
			return err
		}
		if record == nil {
			continue
		}
		job := d.queue.ParseJob(record, "")
		r.add(Fault, harmBlocked, fmt.Sprintf("partition %d is blocked at offset %d by job %q of kind %q: the window of %d offsets is used up, and %d jobs wait",
			p.Partition, p.Unsettled, job.ID, job.Kind, window, p.Lag-1),
			"let that job end, or restart the worker that holds it; workers with timers move a long job out of the window").JobID = job.ID
	}
	return nil
}
