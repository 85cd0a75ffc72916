package teardown

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/display"
	"github.com/shareq-go/shareq/internal/letters"
	"github.com/shareq-go/shareq/internal/observe"
)

// Check refuses a queue that has workers or, unless they are to be discarded, unfinished jobs.
func (p Plan) Check(ctx context.Context, q *observe.Queue, discardsJobs bool) error {
	names := q.Names
	names.DisableTimers = false
	workers := 0
	for _, group := range names.ShareGroups() {
		members, err := q.Members(ctx, group.Name, group.Topic)
		if err != nil {
			return err
		}
		workers = max(workers, members.Workers)
	}
	if workers > 0 {
		return admin.Remedy(nil, "the queue has "+display.Count(workers, "worker"), "stop its workers; one that was killed leaves within a minute")
	}
	if discardsJobs {
		return nil
	}
	err := admin.CheckNoJobs(ctx, q.Client, names, p.unread)
	if errors.Is(err, admin.ErrUnfinished) {
		return admin.Remedy(err, "the queue has unfinished jobs: "+err.Error(), "let a worker finish them, or give them up with DiscardJobs (--discard-jobs)")
	}
	return err
}

// Run takes the steps, and marks each that it has. It looks again first, since a question may have been open for long.
func (p Plan) Run(ctx context.Context, q *observe.Queue, store *letters.Store, discardsJobs bool) error {
	steps := p.Steps
	current, err := NewPlan(ctx, q, store)
	if err != nil {
		return err
	}
	if !slices.Equal(current.Steps, steps) {
		return errors.New("the queue has changed meanwhile, so nothing was removed; try again")
	}
	for _, step := range steps {
		if step.Resource != topicResource || step.KeptFor != "" {
			continue
		}
		if _, err := admin.CheckTopic(ctx, q.Client, step.Name, kmsg.ACLOperationDelete); err != nil {
			return err
		}
	}
	if err := current.Check(ctx, q, discardsJobs); err != nil {
		return err
	}
	for i, step := range steps {
		if step.KeptFor != "" {
			continue
		}
		if err := remove(ctx, q, step); err != nil {
			return fmt.Errorf("remove the %s %q: %w", step.Resource, step.Name, err)
		}
		steps[i].Removed = true
	}
	return nil
}

func remove(ctx context.Context, q *observe.Queue, step Step) error {
	switch step.Resource {
	case topicResource:
		return admin.DeleteTopic(ctx, q.Client, step.Name)
	case groupResource:
		return admin.DeleteGroup(ctx, q.Client, step.Name)
	}
	return admin.ClearGroupSettings(ctx, q.Client, step.Name)
}
