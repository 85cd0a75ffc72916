// Package setup creates a queue's topics, and gives its groups their settings. It keeps no state.
package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/observe"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	defaultPartitions = 8
	maxPartitions     = 10_000
)

// Options has the fields of an inspect.SetupOptions.
type Options struct {
	Partitions  int
	DryRun      bool
	MaxJobBytes int
}

// Step has the fields of an inspect.SetupStep.
type Step struct {
	Resource   string
	Name       string
	Changed    bool
	Partitions int
	Settings   map[string]string
	Warnings   []string
}

// Run returns the steps that it has taken, also beside an error.
func Run(ctx context.Context, q *observe.Queue, opts Options) ([]Step, error) {
	if opts.Partitions < 0 || opts.Partitions > maxPartitions {
		return nil, fmt.Errorf("%d partitions are not between 1 and %d", opts.Partitions, maxPartitions)
	}
	if opts.MaxJobBytes < 0 || opts.MaxJobBytes > wire.MaxJobBytes {
		return nil, fmt.Errorf("the largest job's %d bytes are not between 1 and %d", opts.MaxJobBytes, wire.MaxJobBytes)
	}
	if err := admin.CheckCluster(ctx, q.Client); err != nil {
		return nil, err
	}
	if err := admin.CheckGroupTypes(ctx, q.Client, q.Names.ShareGroupNames()...); err != nil {
		return nil, err
	}
	if err := cmp.Or(q.Names.CheckNames(), admin.CheckNames(ctx, q.Client, q.Names)); err != nil {
		return nil, err
	}
	topics := q.Names.Topics()
	for i := 0; i < len(topics) && opts.MaxJobBytes > 0; i++ {
		topics[i] = topics[i].Sized(topology.QueueLimit(opts.MaxJobBytes))
	}
	queue, err := setUpTopic(ctx, q, topics[0], cmp.Or(opts.Partitions, defaultPartitions), opts)
	if err != nil {
		return nil, err
	}
	if opts.Partitions != 0 && opts.Partitions != queue.Partitions {
		queue.Warnings = append(queue.Warnings, fmt.Sprintf("topic %q keeps its %d partitions", queue.Name, queue.Partitions))
	}
	steps := []Step{queue}
	for _, topic := range topics[1:] {
		step, err := setUpTopic(ctx, q, topic, topic.Partitions(queue.Partitions), opts)
		if err != nil {
			return steps, err
		}
		steps = append(steps, step)
	}
	names, err := q.NamesAsRead(ctx)
	if err != nil {
		return steps, err
	}
	if names.Ordered {
		step, err := setUpOrder(ctx, q, names, opts.DryRun)
		if err != nil {
			return steps, err
		}
		steps = append(steps, step)
	}
	for _, work := range names.JoinedGroups() {
		step, err := setUpGroup(ctx, q, work, opts.DryRun)
		if err != nil {
			return steps, err
		}
		steps = append(steps, step)
	}
	return steps, nil
}

func setUpTopic(ctx context.Context, q *observe.Queue, topic topology.Topic, partitions int, opts Options) (Step, error) {
	name, dryRun := topic.Name, opts.DryRun
	create := Step{Resource: "topic", Name: name, Changed: true, Partitions: partitions, Settings: topic.Settings}
	have, err := admin.CheckTopic(ctx, q.Client, name)
	switch {
	case err == nil && opts.MaxJobBytes > 0:
		return Step{Resource: "topic", Name: name, Partitions: have, Warnings: warnIfTooSmall(ctx, q, topic)}, nil
	case err == nil:
		return Step{Resource: "topic", Name: name, Partitions: have}, nil
	case admin.Denied(err) && dryRun: // the run that prints the ACLs may come before them
		create.Warnings = []string{fmt.Sprintf("topic %q may exist already: this login may not describe it", name)}
		return create, nil
	case !errors.Is(err, kerr.UnknownTopicOrPartition) && !admin.Denied(err):
		return Step{}, err
	case dryRun:
		return create, nil
	}
	created, err := admin.CreateTopicFor(ctx, q.Client, q.Names.Queue, topic, partitions)
	create.Settings, create.Warnings = created.Settings, created.Warnings
	return create, err
}

func warnIfTooSmall(ctx context.Context, q *observe.Queue, topic topology.Topic) []string {
	const setting = topology.MaxMessageBytes
	want, _ := strconv.Atoi(topic.Settings[setting]) // 0 for a topic that holds no jobs
	switch have, err := admin.TopicSettings(ctx, q.Client, topic.Name); {
	case want > 0 && err != nil:
		return []string{fmt.Sprintf("topic %q may have no room for the largest job: %v", topic.Name, err)}
	case have.Int(setting) < want:
		return []string{fmt.Sprintf("topic %q keeps %s=%d, which has no room for the largest job; raise it to %d", topic.Name, setting, have.Int(setting), want)}
	}
	return nil
}

func setUpOrder(ctx context.Context, q *observe.Queue, names topology.Set, dryRun bool) (step Step, err error) {
	step = Step{Resource: "group", Name: names.Gates}
	if dryRun {
		ordered, err := admin.IsOrdered(ctx, q.Client, names)
		step.Changed = !ordered
		return step, err
	}
	if err = admin.CheckOrder(ctx, q.Client, names); err == nil {
		step.Changed, err = admin.PrepareOrder(ctx, q.Client, names)
	}
	return step, err
}

func setUpGroup(ctx context.Context, q *observe.Queue, work topology.ShareGroup, dryRun bool) (Step, error) {
	step := Step{Resource: "group", Name: work.Name, Settings: topology.ShareGroupSettings()}
	before, err := admin.GroupSettings(ctx, q.Client, work.Name)
	if err != nil && !admin.Denied(err) {
		return step, err
	}
	maps.DeleteFunc(step.Settings, func(name, _ string) bool { return before[name].Chosen })
	limits := admin.Limits{Deliveries: topology.MostDeliveries}
	if !dryRun {
		if limits, step.Warnings, err = admin.PrepareGroup(ctx, q.Client, work); err != nil {
			return step, err
		}
		if len(step.Warnings) > 0 { // it may have lacked the ACL to set them
			after, _ := admin.GroupSettings(ctx, q.Client, work.Name)
			maps.DeleteFunc(step.Settings, func(name, _ string) bool { return !after[name].Chosen })
		}
	}
	if admin.MayRaiseDeliveries(work, before) && limits.Deliveries == topology.MostDeliveries {
		step.Settings[topology.DeliveryLimit] = strconv.Itoa(limits.Deliveries)
	}
	step.Changed = len(step.Settings) > 0
	return step, nil
}
