package inspect

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/jobview"
	"github.com/shareq-go/shareq/internal/observe"
	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	// dueMargin is how close to its time a timer is left alone, since a worker
	// whose clock is ahead may be firing it.
	dueMargin = 2 * time.Second

	timerWrites = 256 // under way at once
)

// RunNow makes the scheduled and retrying jobs that pass the filter due now, with the attempts that they have left.
// That ends the sleep of a job with steps.
//
// It skips a job that is due within moments, a delayed one that no worker has fetched yet, a debounced
// one that waits at its gate, and one that a later release has stored in a format of its own.
func (in *Inspector) RunNow(ctx context.Context, filter Filter, opts ChangeOptions) (ChangeResult, error) {
	selected, err := filter.forChange("run now", []JobState{JobScheduled, JobRetrying})
	if err != nil {
		return ChangeResult{}, err
	}
	selected.OpenErrors(ctx, in.queue.Keys)
	needed := kmsg.ACLOperationWrite
	if opts.DryRun {
		needed = kmsg.ACLOperationRead
	}
	if err := in.queue.Waits.CheckTimers(ctx, needed); err != nil {
		return ChangeResult{}, err
	}
	c, counted := change{opts: opts}, map[int32][]int64{} // offsets, which rise
	for job, err := range in.jobs.EachTimer(ctx, selected) {
		if err != nil {
			return c.result, err
		}
		if c.count(job.Kind, job.Due, canRunNow(job.Timer)) {
			counted[job.Timer.Partition] = append(counted[job.Timer.Partition], job.Timer.Offset)
		}
	}
	hurries, err := in.countOutsideTimers(ctx, *selected, &c)
	if err != nil {
		return c.result, err
	}
	if proceed, err := c.begin(); !proceed {
		return c.result, err
	}
	if err := in.makeDue(ctx, selected, counted, &c); err != nil {
		return c.result, err
	}
	if err := in.hurry(ctx, hurries, &c); err != nil {
		return c.result, err
	}
	c.result.Skipped = c.result.Matched - c.result.Done
	return c.result, nil
}

// canRunNow is false for a later release's copy, since that has its due time in a header too.
func canRunNow(timer wait.StoredTimer) bool {
	_, err := wire.ParseCopy(timer.Record)
	return err == nil && time.Until(timer.Due) > dueMargin
}

// hurry is the write that makes a job with steps due.
type hurry struct {
	record plan.Record
	due    time.Time
}

func (in *Inspector) countOutsideTimers(ctx context.Context, filter jobview.Filter, c *change) (hurries []hurry, _ error) {
	for _, filter.Store = range []jobview.Store{jobview.Backlog, jobview.Gates} {
		for page := (jobview.Page{Limit: jobview.MaxPageSize, MaxValueBytes: 1}); ; {
			jobs, next, err := in.jobs.List(ctx, &filter, page)
			if err != nil {
				return nil, err
			}
			for _, job := range jobs {
				if c.count(job.Kind, job.Due, job.IsTimedAtHome()) {
					hurries = append(hurries, hurry{record: wait.Hurry(job.Copy, job.Position), due: job.Due})
				}
			}
			if page.Cursor = next; next == "" {
				break
			}
		}
	}
	return hurries, nil
}

func (in *Inspector) hurry(ctx context.Context, hurries []hurry, c *change) error {
	if len(hurries) == 0 {
		return nil
	}
	writer, err := waitlog.NewWriter(in.queue.Connection, in.queue.Names.Gates)
	if err != nil {
		return err
	}
	defer writer.Close()
	var mu sync.Mutex
	writes, writing := errgroup.WithContext(ctx)
	writes.SetLimit(timerWrites)
	for _, h := range hurries {
		if writing.Err() != nil {
			break
		}
		writes.Go(func() error {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), observe.WriteTimeout)
			defer cancel()
			if err := writer.Write(ctx, h.record); err != nil || time.Now().After(h.due) {
				return admin.MissingACL(err, "Write", "topic", in.queue.Names.Gates)
			}
			mu.Lock()
			defer mu.Unlock()
			c.done(1)
			return nil
		})
	}
	return cmp.Or(writes.Wait(), ctx.Err())
}

func (in *Inspector) makeDue(ctx context.Context, filter *jobview.Filter, counted map[int32][]int64, c *change) error {
	// A change writes from what it has read, so beside another it could bring back a timer that has fired.
	if err := in.runNowTurn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer in.runNowTurn.Release(1)
	writer, err := waitlog.NewWriter(in.queue.Connection, in.queue.Names.Timers)
	if err != nil {
		return err
	}
	defer writer.Close()
	var mu sync.Mutex
	var scanErr error
	writes, writing := errgroup.WithContext(ctx)
	writes.SetLimit(timerWrites)
	for job, err := range in.jobs.EachTimer(writing, filter) {
		if scanErr = cmp.Or(err, writing.Err()); scanErr != nil {
			break
		}
		timer := job.Timer
		if _, isCounted := slices.BinarySearch(counted[timer.Partition], timer.Offset); !isCounted || !canRunNow(timer) {
			continue
		}
		writes.Go(func() error {
			// A write under way is waited for, so that the count is true after an interruption.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), observe.WriteTimeout)
			defer cancel()
			// Replacing the timer is one write, so an interruption neither loses nor doubles the job.
			job.Copy.Due = time.Time{}
			timer.Due, timer.Record = time.Now(), job.Copy.Record("")
			if err := writer.Write(ctx, wait.Change(timer)); err != nil || time.Now().After(job.Due) {
				return err // none, if the timer came due first and so may have fired
			}
			mu.Lock()
			defer mu.Unlock()
			c.done(1)
			return nil
		})
	}
	return cmp.Or(writes.Wait(), scanErr, ctx.Err())
}
