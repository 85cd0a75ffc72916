package jobview

import (
	"cmp"
	"context"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/status"
)

// findStatuses is [View.Find] for a login that may read no job. It applies no order, since it
// could not tell whether a job that a cancellation covers is running, and will succeed.
func (v *View) findStatuses(ctx context.Context, ids []string, maxValueBytes int) ([]*Job, error) {
	orders, err := v.queue.Orders.ReadIfAny(ctx)
	if err != nil {
		return nil, err
	}
	found := make(map[string]*evidence, len(ids))
	for _, id := range ids {
		found[id] = new(evidence)
	}
	if err := v.Statuses.find(ctx, orders, found, maxValueBytes); err != nil {
		return nil, err
	}
	jobs := make([]*Job, len(ids))
	for i, id := range ids {
		jobs[i] = cmp.Or(found[id].status, unknown(id))
		jobs[i].ExpiredAt = found[id].expiredAt
	}
	return jobs, nil
}

// awaitStatus is [View.Await] for such a login. To that, a job which has yet to start is unknown, and a replay that has yet to start is replayed.
func (v *View) awaitStatus(ctx context.Context, id string) (last *Job, err error) {
	for {
		found, err := v.findStatuses(ctx, []string{id}, 0)
		if err == nil {
			if last = found[0]; (last.State.Ended() && last.State != status.Replayed) || !last.ExpiredAt.IsZero() {
				return last, nil
			}
			err = v.awaitEnd(ctx, last, awaitPoll)
		}
		if err != nil && (last == nil || !passes(err) || !idle.Sleep(ctx, awaitPoll)) {
			return last, cmp.Or(ctx.Err(), err)
		}
	}
}
