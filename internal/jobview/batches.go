package jobview

import (
	"context"
	"errors"
	"time"

	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
)

// abandonedAfter is how long a batch may be without a callback, after its last member has ended.
const abandonedAfter = 10 * time.Minute

// EachBatch visits the batches that the gates know, in no order.
func (v *View) EachBatch(ctx context.Context, visit func(b wait.BatchSummary, isAbandoned bool)) error {
	q := v.queue
	if q.Config.DisableTimers {
		return errors.New("workers without timers have no batches")
	}
	// This is read first, since a callback that leaves the backlog is at its gate by then.
	_, oldest, err := q.MeasureBacklog(ctx, q.Names.Group, q.Names.Queue)
	if err != nil {
		return err
	}
	return q.Waits.Gates(ctx, func(index *waitlog.Reader) error {
		return index.EachBatch(ctx, func(b wait.BatchSummary) {
			callbackMayBeQueued := oldest < 0 || time.Since(b.LastAt) <= abandonedAfter+oldest
			visit(b, !b.Done && b.Size < 0 && !callbackMayBeQueued)
		})
	})
}
