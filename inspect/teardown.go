package inspect

import (
	"context"

	"github.com/shareq-go/shareq/inspect/internal/teardown"
)

// TeardownOptions steers [Inspector.Teardown].
type TeardownOptions struct {
	DryRun      bool                      // return the steps, and take none
	DiscardJobs bool                      // go ahead although jobs are unfinished, which are then lost
	Confirm     func([]TeardownStep) bool // if set, is asked before anything is removed
}

// TeardownStep is what [Inspector.Teardown] does about one topic or group.
type TeardownStep struct {
	Resource string // "topic", "group", or "settings" for those of a group, which Kafka keeps without it
	Name     string
	Holds    string // what goes with it
	KeptFor  string // why it stays; "" if it is to be removed
	Removed  bool
}

// Teardown removes a queue's topics, its groups and their settings, for good. It refuses while workers or unfinished
// jobs exist. Stop the producers first: a job that is enqueued just as the topic goes is lost.
//
// It keeps a topic that another group uses, a group that works another topic, and a dead-letter topic that was
// named. To tell that, it needs Describe on the cluster and on every group and topic. It also needs an operator's ACLs, and Delete
// on what it removes. The steps are valid beside an error too, and after one a second call does the rest.
func (in *Inspector) Teardown(ctx context.Context, opts TeardownOptions) ([]TeardownStep, error) {
	convert := func(steps []teardown.Step) []TeardownStep {
		return convertAll(steps, func(step teardown.Step) TeardownStep { return TeardownStep(step) })
	}
	plan, err := teardown.NewPlan(ctx, in.queue, in.letters)
	if err == nil {
		err = plan.Check(ctx, in.queue, opts.DiscardJobs)
	}
	switch {
	case err != nil, opts.DryRun, !plan.RemovesAny():
		return convert(plan.Steps), err
	case opts.Confirm != nil && !opts.Confirm(convert(plan.Steps)):
		return convert(plan.Steps), ErrDeclined
	}
	err = plan.Run(ctx, in.queue, in.letters, opts.DiscardJobs)
	return convert(plan.Steps), err
}
