package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/share"
)

// logInterval is how often something that lasts is logged again.
const logInterval = time.Minute

// ErrStopped is the answer of every probe once a worker has stopped.
var ErrStopped = errors.New("the worker has stopped")

// Live returns an error when only a restart can help.
func (r *Runner) Live() error {
	switch r.phase.Load() {
	case starting:
		return nil
	case stopped:
		return ErrStopped
	}
	return cmp.Or(r.lostTopic(), r.cfg.Pool.Stuck())
}

// NeedsRestart reports whether a topic has gone from under the runner, so that only another can work the queue.
func (r *Runner) NeedsRestart() bool { return r.lostTopic() != nil }

func (r *Runner) lostTopic() error {
	switch err := r.Problem(); {
	case errors.Is(err, kerr.UnknownTopicID):
		// kgo can be made to follow such a topic, but then reuses sequence numbers,
		// and a broker drops what looks like a duplicate.
		return fmt.Errorf("a topic was deleted or recreated, so the worker must be restarted: %w", err)
	case errors.Is(err, partlog.ErrNeedsRestart):
		return err
	}
	return nil
}

// Ready returns why the runner cannot take jobs or write what follows them, or nil.
func (r *Runner) Ready() error {
	switch phase := r.phase.Load(); {
	case phase == stopped:
		return ErrStopped
	case phase == starting:
		return errors.New("the worker is starting")
	case r.draining.Load():
		return errors.New("the worker is shutting down")
	}
	if err := r.Problem(); err != nil {
		return err
	}
	if !r.consumers[0].Started() || slices.ContainsFunc(r.consumers, (*share.Consumer).Joining) {
		return errors.New("the worker is waiting for its first partitions")
	}
	if r.owners != nil {
		return r.owners.joining()
	}
	return nil
}

// Problem returns the lasting trouble of a runner that is working, or nil.
func (r *Runner) Problem() error {
	if r.phase.Load() != working {
		return nil
	}
	problems := []error{r.cfg.Pool.Stuck(), r.store.Problem(), r.orders.Problem()}
	if r.claims.FullOfHolds() {
		problems = append(problems, errors.New("jobs that wait for their time fill the memory budget, so others wait for them; "+
			"turn timers on, or raise MemoryBudget (SHAREQ_MEMORY_BUDGET)"))
	}
	for _, c := range r.consumers {
		problems = append(problems, c.Problem())
	}
	if r.owners != nil {
		problems = append(problems, r.owners.timers.Problem(), r.owners.gates.Problem())
	}
	return errors.Join(problems...)
}

// logProblems logs trouble when it begins, each minute while it lasts, and when it ends.
func (r *Runner) logProblems(ctx context.Context) {
	var loggedAt time.Time
	refused := false
	for idle.Sleep(ctx, idle.Pause(time.Second)) {
		switch err := r.Problem(); {
		case err != nil && time.Since(loggedAt) >= logInterval:
			r.cfg.Log.Error("the worker is unhealthy", "error", err)
			loggedAt = time.Now()
		case err == nil && !loggedAt.IsZero():
			r.cfg.Log.Info("the worker is healthy again")
			loggedAt = time.Time{}
		}
		var refusal error
		for _, c := range r.consumers {
			refusal = errors.Join(refusal, c.Refusal())
		}
		if refusal != nil && !refused {
			r.cfg.Log.Warn("the broker does not serve other workers' partitions, so this worker keeps to its own; "+
				"to make that the rule, set AssignedPartitionsOnly (SHAREQ_ASSIGNED_PARTITIONS_ONLY=true)", "error", refusal)
		}
		refused = refusal != nil
	}
}
