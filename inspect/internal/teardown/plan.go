// Package teardown removes what a queue has in a cluster. It keeps no state.
package teardown

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/display"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/letters"
	"github.com/shareq-go/shareq/internal/observe"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wire"
)

// Step has the fields of an inspect.TeardownStep.
type Step struct {
	Resource, Name, Holds, KeptFor string
	Removed                        bool
}

// The resources.
const (
	topicResource    = "topic"
	groupResource    = "group"
	settingsResource = "settings"
)

const withoutTimers = "workers without timers do not have it, so it may be another program's"

// Plan is what a teardown does.
type Plan struct {
	Steps []Step
	// unread has the topics that stay, and in which the queue's groups have no progress. The teardown loses nothing there.
	// All their records would count as queued, also those that a group had finished before an earlier teardown removed it.
	unread []string
}

// RemovesAny reports whether there is anything to do.
func (p Plan) RemovesAny() bool {
	return slices.ContainsFunc(p.Steps, func(s Step) bool { return s.KeptFor == "" })
}

// planner is what the cluster has, as of one moment.
type planner struct {
	names  topology.Set
	topics map[string][16]byte
	uses   admin.GroupUses
}

// NewPlan has a step for all that exists. The queue's topic comes first, so that a producer gets an error, and loses no job.
func NewPlan(ctx context.Context, q *observe.Queue, store *letters.Store) (plan Plan, err error) {
	p := planner{names: q.Names}
	p.names.DisableTimers = false // earlier workers may have had them
	if err := errors.Join(p.names.CheckNames(), admin.CheckCluster(ctx, q.Client)); err != nil {
		return Plan{}, err
	}
	if err := admin.CheckNames(ctx, q.Client, p.names); err != nil {
		return Plan{}, err
	}
	if p.topics, err = admin.ListTopics(ctx, q.Client); err != nil {
		return Plan{}, err
	}
	if p.uses, err = admin.ReadGroupUses(ctx, q.Client); err != nil {
		return Plan{}, err
	}
	if plan.Steps, err = p.planTopics(ctx, q, store); err != nil {
		return Plan{}, err
	}
	for _, topic := range plan.Steps {
		isRead := slices.ContainsFunc(p.ownGroups(), func(group string) bool { return p.uses[group][topic.Name] })
		if topic.KeptFor != "" && topic.KeptFor != withoutTimers && !isRead {
			plan.unread = append(plan.unread, topic.Name)
		}
	}
	groups, err := p.planGroups(ctx, q)
	plan.Steps = append(plan.Steps, groups...)
	return plan, err
}

func (p *planner) has(topic string) bool {
	_, exists := p.topics[topic]
	return exists
}

func (p *planner) ownGroups() []string {
	return []string{p.names.Group, p.names.Retry, p.names.Timers, p.names.Gates}
}

func (p *planner) planTopics(ctx context.Context, q *observe.Queue, store *letters.Store) (steps []Step, err error) {
	lettersKeptFor := ""
	for _, topic := range p.names.Topics() {
		if _, err := admin.CheckTopic(ctx, q.Client, topic.Name); admin.Missing(err) {
			continue
		} else if err != nil { // such as one that this login may not see
			return nil, err
		}
		step := Step{Resource: topicResource, Name: topic.Name, Holds: topic.Holds, KeptFor: p.otherUser(topic.Name)}
		switch {
		case !slices.ContainsFunc(q.Names.Topics(), func(t topology.Topic) bool { return t.Name == topic.Name }):
			step.KeptFor = withoutTimers
		case topic.Kind == topology.DeadLetterTopic:
			err = p.planLetters(ctx, q, store, &step)
			lettersKeptFor = step.KeptFor
		case topic.Kind == topology.LedgerTopic && lettersKeptFor != "":
			step.KeptFor = "its dead-letter topic stays"
		case topic.Name == p.names.Timers:
			step.Holds += " and schedules"
		case topic.Name == p.names.Gates:
			step.Holds += ", limits and weights"
		}
		if err != nil {
			return nil, err
		}
		steps = append(steps, step)
	}
	return steps, nil
}

// otherUser returns why a topic is not the queue's alone, or "".
func (p *planner) otherUser(topic string) string {
	for _, group := range slices.Sorted(maps.Keys(p.uses)) {
		if p.uses[group][topic] && !slices.Contains(p.ownGroups(), group) {
			return fmt.Sprintf("group %q uses it", group)
		}
	}
	// A group that is set up and has not begun, or whose offsets have expired, shows only by its topics.
	for _, name := range slices.Sorted(maps.Keys(p.topics)) {
		group, isDerived := strings.CutSuffix(name, "."+topic+".timers")
		if name == topic+".timers" {
			group, isDerived = topic, true
		}
		if other := topology.For(topic, group); isDerived && name != p.names.Timers && p.has(other.Retry) {
			return fmt.Sprintf("group %q is set up to work it", group)
		}
	}
	return ""
}

func (p *planner) planLetters(ctx context.Context, q *observe.Queue, store *letters.Store, step *Step) error {
	if p.names.DeadLetters != topology.For(p.names.Queue, p.names.Group).DeadLetters {
		step.KeptFor = "it was named, so other queues' workers may write to it"
	}
	if step.KeptFor != "" {
		return nil
	}
	for record, err := range kafkalog.Topic(ctx, q.Client, step.Name) {
		if err != nil {
			return err
		}
		switch l, err := wire.ParseLetter(record); {
		case err != nil:
			step.KeptFor = "it has records that are not shareq's letters"
			return nil
		case l.Queue != p.names.Queue || l.Group != p.names.Group:
			step.KeptFor = fmt.Sprintf("it has letters of queue %q and group %q", l.Queue, l.Group)
			return nil
		}
	}
	pending, _, err := store.Count(ctx, time.Now())
	step.Holds = display.Count(pending, "pending dead letter")
	return err
}

func (p *planner) planGroups(ctx context.Context, q *observe.Queue) (steps []Step, err error) {
	for _, group := range p.ownGroups() {
		keptFor := p.otherWork(group)
		if q.Names.DisableTimers && group != p.names.Group {
			keptFor = withoutTimers
		}
		if p.uses[group] != nil {
			steps = append(steps, Step{Resource: groupResource, Name: group, Holds: "its progress", KeptFor: keptFor})
		}
		if !slices.Contains(p.names.ShareGroupNames(), group) {
			continue
		}
		settings, err := admin.GroupSettings(ctx, q.Client, group)
		if err != nil {
			return nil, err
		}
		if chosen := settings.ChosenNames(); len(chosen) > 0 {
			steps = append(steps, Step{Resource: settingsResource, Name: group, Holds: strings.Join(chosen, " "), KeptFor: keptFor})
		}
	}
	return steps, nil
}

// otherWork returns why a group is not the queue's alone, or "".
func (p *planner) otherWork(group string) string {
	own := p.names.Topics()
	for _, topic := range slices.Sorted(maps.Keys(p.topics)) {
		if slices.ContainsFunc(own, func(t topology.Topic) bool { return t.Name == topic }) {
			continue
		}
		if other := topology.For(topic, group); p.uses[group][topic] || (other.Timers != p.names.Timers && p.has(other.Timers) && p.has(other.Retry)) {
			return fmt.Sprintf("it also works topic %q", topic)
		}
	}
	return ""
}
