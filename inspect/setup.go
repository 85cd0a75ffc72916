package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/timer"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	defaultPartitions = 8
	maxPartitions     = 10_000
	day               = 24 * time.Hour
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
	if err := admin.CheckGroupTypes(ctx, in.client, in.shareGroups()...); err != nil {
		return nil, err
	}
	queue, err := in.setupTopic(ctx, in.names.Queue, cmp.Or(opts.Partitions, defaultPartitions), keptFor(14*day), opts.DryRun)
	if err != nil {
		return nil, err
	}
	if opts.Partitions != 0 && opts.Partitions != queue.Partitions {
		queue.Warnings = []string{fmt.Sprintf("topic %q keeps its %d partitions", queue.Name, queue.Partitions)}
	}
	steps := []SetupStep{queue}
	for _, topic := range in.ownTopics() {
		partitions := 1
		if topic.spread {
			partitions = admin.OwnPartitions(queue.Partitions)
		}
		step, err := in.setupTopic(ctx, topic.name, partitions, topic.settings, opts.DryRun)
		if err != nil {
			return steps, err
		}
		steps = append(steps, step)
	}
	for _, work := range in.workloads() {
		step, err := in.setupGroup(ctx, work, opts.DryRun)
		if err != nil {
			return steps, err
		}
		steps = append(steps, step)
	}
	return steps, nil
}

// ownTopic is a topic that only shareq writes, and so knows the right settings of.
type ownTopic struct {
	name     string
	settings map[string]string
	spread   bool // has partitions for the workers to share
}

func (in *Inspector) ownTopics() []ownTopic {
	letters := keptFor(90 * day)
	letters["max.message.bytes"] = strconv.Itoa(wire.MaxRecordBytes)
	topics := []ownTopic{{in.letterTopic, letters, false}, {ledgerTopic(in.letterTopic), ledgerSettings(), false}}
	if in.cfg.DisableTimers {
		return topics
	}
	return append(topics, ownTopic{in.names.Retry, admin.RetrySettings(), true}, ownTopic{in.names.Timers, timer.TopicSettings(), true})
}

func keptFor(retention time.Duration) map[string]string {
	return map[string]string{"cleanup.policy": "delete", "retention.ms": strconv.FormatInt(retention.Milliseconds(), 10), "retention.bytes": "-1"}
}

// workload is a share group and the topic that it works.
type workload struct {
	group, topic string
	atLatest     bool
}

func (in *Inspector) workloads() []workload {
	if in.cfg.DisableTimers {
		return []workload{{in.names.Group, in.names.Queue, in.cfg.StartAtLatest}}
	}
	return []workload{{in.names.Group, in.names.Queue, in.cfg.StartAtLatest}, {in.names.Retry, in.names.Retry, false}}
}

func (in *Inspector) setupTopic(ctx context.Context, name string, partitions int, settings map[string]string, dryRun bool) (SetupStep, error) {
	create := SetupStep{Resource: "topic", Name: name, Changed: true, Partitions: partitions, Settings: settings}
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
	return create, admin.CreateTopic(ctx, in.client, name, partitions, settings)
}

func (in *Inspector) setupGroup(ctx context.Context, work workload, dryRun bool) (SetupStep, error) {
	step := SetupStep{Resource: "group", Name: work.group, Settings: map[string]string{admin.OffsetReset: "earliest", admin.Isolation: "read_committed"}}
	before, err := admin.GroupSettings(ctx, in.client, work.group)
	if err != nil && !admin.Denied(err) {
		return step, err
	}
	maps.DeleteFunc(step.Settings, func(name, _ string) bool { return before[name].Chosen })
	if !dryRun {
		if _, step.Warnings, err = admin.PrepareGroup(ctx, in.client, work.group, work.topic, work.atLatest); err != nil {
			return step, err
		}
		if len(step.Warnings) > 0 { // it may have lacked the right to set them
			after, _ := admin.GroupSettings(ctx, in.client, work.group)
			maps.DeleteFunc(step.Settings, func(name, _ string) bool { return !after[name].Chosen })
		}
	}
	step.Changed = len(step.Settings) > 0
	return step, nil
}
