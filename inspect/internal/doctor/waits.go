package doctor

import (
	"context"
	"fmt"
	"time"

	"strconv"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/jobview"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
)

// stillAfter is when a batch with a callback is worth a warning, if no member has ended.
const stillAfter = 24 * time.Hour

func (d *doctor) examineOrders(ctx context.Context, r *report, view *control.View) {
	counts := view.Counts()
	if counts.Marks > control.MaxMarks/2 {
		r.add(Warning, "Cancellations may soon be refused",
			fmt.Sprintf("%d cancellations may still cover a job, and the limit is %d", counts.Marks, control.MaxMarks), "let the workers finish the backlog")
	}
	if counts.Marks+counts.Pauses == 0 {
		return
	}
	if roll, err := d.queue.Orders.CallRoll(ctx); !admin.Denied(err) && !r.fail(err) && roll.Silent > 0 {
		r.add(Warning, "Workers do not answer",
			fmt.Sprintf("%d of the group's workers do not answer, so jobs that they have started may not have heard of a cancellation", roll.Silent),
			"look at their logs; one that has died leaves the group within a minute")
	}
}

func (d *doctor) examineTimers(ctx context.Context, r *report) {
	if r.fail(admin.CheckGroupRead(ctx, d.queue.Client, d.queue.Names.Timers)) {
		return
	}
	filter := &jobview.Filter{States: jobview.Set[status.State]{status.Dead: true}, Store: jobview.Timers}
	dead, more, err := d.jobs.List(ctx, filter, jobview.Page{Limit: jobview.MaxPageSize, MaxValueBytes: 1})
	if r.fail(err) {
		return
	}
	if len(dead) > 0 {
		number := strconv.Itoa(len(dead))
		if more != "" {
			number = "over " + number
		}
		r.add(Warning, "Dead letters are held up",
			number+" dead letters wait as timers, because their topic could not be written or HandleDeadLetter failed",
			"fix the cause that the workers log; they go on by themselves").State = status.Dead
	}
	r.fail(d.queue.Waits.Timers(ctx, func(index *waitlog.Reader) error {
		schedules, err := index.Schedules(ctx)
		for _, s := range schedules {
			if wait.IsAhead(s.Last, time.Now()) {
				r.add(Warning, "A clock is wrong",
					fmt.Sprintf("the last tick of schedule %q is %v in the future, so its job ran early", s.Name, time.Until(s.Last).Round(time.Second)),
					"set the clocks of the workers and of this machine")
			}
		}
		return err
	}))
}

func (d *doctor) examineBatches(ctx context.Context, r *report) {
	const resend = "`shareq batch list` shows all; send such a batch again under its id"
	var abandoned, still []string
	r.fail(d.jobs.EachBatch(ctx, func(b wait.BatchSummary, isAbandoned bool) {
		if isAbandoned {
			abandoned = append(abandoned, b.ID)
		} else if !b.Done && b.Size >= 0 && time.Since(b.LastAt) > stillAfter {
			still = append(still, b.ID)
		}
	}))
	if len(abandoned) > 0 {
		r.add(Warning, "Callbacks will not run",
			fmt.Sprintf("%d batches, such as %q, have no callback, as when their sender has died", len(abandoned), abandoned[0]), resend).Batch = abandoned[0]
	}
	if len(still) > 0 {
		r.add(Warning, "Batches stand still",
			fmt.Sprintf("no member of %d batches, such as %q, has ended for a day; theirs are delayed or backing off, or were removed from outside", len(still), still[0]),
			resend+" if members are gone").Batch = still[0]
	}
}
