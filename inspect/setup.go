package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/topology"
)

const (
	defaultPartitions = 8
	maxPartitions     = 10_000
)

// SetupOptions steers [Inspector.Setup].
type SetupOptions struct {
	Partitions int  // of the queue's topic, if it is new; 8 by default
	DryRun     bool // return the steps, and take none
}

// SetupStep is what [Inspector.Setup] does about one topic or group.
type SetupStep struct {
	Resource   string // "topic" or "group"
	Name       string
	Changed    bool              // false if it was there already, and is left as it is
	Partitions int               // of a topic
	Settings   map[string]string // those that the step sets
	Warnings   []string
}

// Setup creates the topics that are missing, and gives the groups the settings
// that nobody has chosen yet. It changes nothing else, so it is safe to repeat;
// [Inspector.Diagnose] judges what was there. The steps taken are valid beside an error too.
func (in *Inspector) Setup(ctx context.Context, opts SetupOptions) ([]SetupStep, error) {
	if opts.Partitions < 0 || opts.Partitions > maxPartitions {
		return nil, fmt.Errorf("%d partitions are not between 1 and %d", opts.Partitions, maxPartitions)
	}
	if err := admin.CheckCluster(ctx, in.client); err != nil {
		return nil, err
	}
	if err := admin.CheckGroupTypes(ctx, in.client, in.names.ShareGroupNames()...); err != nil {
		return nil, err
	}
	if err := cmp.Or(in.names.CheckNames(), admin.CheckNames(ctx, in.client, in.names)); err != nil {
		return nil, err
	}
	topics := in.names.Topics()
	queue, err := in.setupTopic(ctx, topics[0], cmp.Or(opts.Partitions, defaultPartitions), opts.DryRun)
	if err != nil {
		return nil, err
	}
	if opts.Partitions != 0 && opts.Partitions != queue.Partitions {
		queue.Warnings = append(queue.Warnings, fmt.Sprintf("topic %q keeps its %d partitions", queue.Name, queue.Partitions))
	}
	steps := []SetupStep{queue}
	for _, topic := range topics[1:] {
		step, err := in.setupTopic(ctx, topic, topic.Partitions(queue.Partitions), opts.DryRun)
		if err != nil {
			return steps, err
		}
		steps = append(steps, step)
	}
	names, err := in.namesAsRead(ctx)
	if err != nil {
		return steps, err
	}
	if names.Ordered {
		step, err := in.setupOrder(ctx, names, opts.DryRun)
		if err != nil {
			return steps, err
		}
		steps = append(steps, step)
	}
	for _, work := range names.JoinedGroups() {
		step, err := in.setupGroup(ctx, work, opts.DryRun)
		if err != nil {
			return steps, err
		}
		steps = append(steps, step)
	}
	return steps, nil
}

func (in *Inspector) setupTopic(ctx context.Context, topic topology.Topic, partitions int, dryRun bool) (SetupStep, error) {
	name := topic.Name
	create := SetupStep{Resource: "topic", Name: name, Changed: true, Partitions: partitions, Settings: topic.Settings}
	have, err := admin.CheckTopic(ctx, in.client, name)
	switch {
	case err == nil:
		return SetupStep{Resource: "topic", Name: name, Partitions: have}, nil
	case admin.Denied(err) && dryRun: // the run that prints the ACLs may come before them
		create.Warnings = []string{fmt.Sprintf("topic %q may exist already: this login may not describe it", name)}
		return create, nil
	case !errors.Is(err, kerr.UnknownTopicOrPartition) && !admin.Denied(err):
		return SetupStep{}, err
	case dryRun:
		return create, nil
	}
	created, err := admin.CreateTopicFor(ctx, in.client, in.names.Queue, topic, partitions)
	create.Settings, create.Warnings = created.Settings, created.Warnings
	return create, err
}

func (in *Inspector) setupOrder(ctx context.Context, names topology.Set, dryRun bool) (step SetupStep, err error) {
	step = SetupStep{Resource: "group", Name: names.Gates}
	if dryRun {
		ordered, err := admin.IsOrdered(ctx, in.client, names)
		step.Changed = !ordered
		return step, err
	}
	if err = admin.CheckOrder(ctx, in.client, names); err == nil {
		step.Changed, err = admin.PrepareOrder(ctx, in.client, names)
	}
	return step, err
}

func (in *Inspector) setupGroup(ctx context.Context, work topology.ShareGroup, dryRun bool) (SetupStep, error) {
	step := SetupStep{Resource: "group", Name: work.Name, Settings: topology.ShareGroupSettings()}
	before, err := admin.GroupSettings(ctx, in.client, work.Name)
	if err != nil && !admin.Denied(err) {
		return step, err
	}
	maps.DeleteFunc(step.Settings, func(name, _ string) bool { return before[name].Chosen })
	if !dryRun {
		if _, step.Warnings, err = admin.PrepareGroup(ctx, in.client, work); err != nil {
			return step, err
		}
		if len(step.Warnings) > 0 { // it may have lacked the ACL to set them
			after, _ := admin.GroupSettings(ctx, in.client, work.Name)
			maps.DeleteFunc(step.Settings, func(name, _ string) bool { return !after[name].Chosen })
		}
	}
	step.Changed = len(step.Settings) > 0
	return step, nil
}
