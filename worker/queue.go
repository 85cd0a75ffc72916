package worker

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/registry"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wire"
)

// Queue is one of a worker's queues, or all those whose names match a pattern.
type Queue struct {
	// Name is a topic, which must exist. Set it or Pattern.
	Name string

	// Pattern takes each topic that matches for a queue with the settings below, from when
	// it appears until it is deleted. It leaves out the topics that shareq derives, and
	// those that a name or an earlier pattern has. A worker takes up to 100 by patterns.
	Pattern *regexp.Regexp

	// Priority is the queue's level. A free slot goes to the highest level that has a job.
	Priority int

	// Weight is the queue's part of the slot time among those of its level that have
	// jobs; the default is 1.
	Weight int

	// MaxSlots is the most slots that the queue has at once; the default is all.
	MaxSlots int

	// Ordered runs the jobs with one record key one at a time, in the order of their partition.
	// The next starts once the last has succeeded, become a dead letter or been cancelled.
	// All workers of a group must agree on it, from the group's first job on.
	Ordered bool

	// Fair gives each free slot to the job with the highest [shareq.Priority], then to the
	// [shareq.Tenant] that has the fewest slots for its weight, and then to the oldest job.
	// It costs each job a pass through a gate, and may be turned on and off in a rolling deploy.
	Fair bool
}

const maxWeight = 1_000_000

// queues returns the worker's queues, however they were given.
func (c Config) queues() []Queue {
	if len(c.Queues) == 0 {
		return []Queue{{Name: c.Queue}}
	}
	return c.Queues
}

func (c Config) hasPatterns() bool {
	return slices.ContainsFunc(c.Queues, func(q Queue) bool { return q.Pattern != nil })
}

// firstName returns the first queue that has a name, or "".
func (c Config) firstName() (name string) {
	for _, q := range c.queues() {
		name = cmp.Or(name, q.Name)
	}
	return name
}

func trimNames(queues []Queue) []Queue {
	queues = slices.Clone(queues)
	for i := range queues {
		queues[i].Name = strings.TrimSpace(queues[i].Name)
	}
	return queues
}

// checkQueues reports every bad setting about which topics the worker reads.
func (c Config) checkQueues(label func(field string) string) error {
	switch {
	case c.Queue != "" && len(c.Queues) > 0:
		return badField(label("Queues"), fmt.Errorf("is set, and so is %s; keep one", label("Queue")))
	case c.Queue == "" && len(c.Queues) == 0:
		return badField(label("Queue"), fmt.Errorf("is not set; give the topic that holds the jobs, or several in %s", label("Queues")))
	case c.Queue != "":
		return c.checkName(c.Queue, label("Queue"), label)
	}
	var problems []error
	for i, q := range c.Queues {
		entry := fmt.Sprintf("%s[%d]", label("Queues"), i)
		require := func(ok bool, field, format string, args ...any) {
			if !ok {
				problems = append(problems, badField(entry+field, fmt.Errorf(format, args...)))
			}
		}
		require((q.Name == "") != (q.Pattern == nil), "", "needs either a Name or a Pattern")
		require(q.Weight >= 0 && q.Weight <= maxWeight, ".Weight", "%d is not between 1 and %d", q.Weight, maxWeight)
		require(q.MaxSlots >= 0 && q.MaxSlots <= c.Concurrency, ".MaxSlots", "%d is not between 1 and %s, which is %d", q.MaxSlots, label("Concurrency"), c.Concurrency)
		require(q.Pattern == nil || !c.StartAtLatest, ".Pattern", "with %s, a new topic's first jobs would be skipped", label("StartAtLatest"))
		require(!q.Ordered || !c.DisableTimers, ".Ordered", "needs the worker's own topics; turn off %s", label("DisableTimers"))
		require(!q.Fair || !c.DisableTimers, ".Fair", "needs the worker's own topics; turn off %s", label("DisableTimers"))
		if q.Name == "" {
			continue
		}
		problems = append(problems, c.checkName(q.Name, entry+".Name", label))
		require(!slices.ContainsFunc(c.Queues[:i], func(earlier Queue) bool { return earlier.Name == q.Name }), ".Name", "%.80q is there twice", q.Name)
		for _, other := range c.Queues {
			own := topology.For(other.Name, c.Group)
			require(!slices.Contains([]string{own.Retry, own.Timers, own.DeadLetters}, q.Name), ".Name", "%.80q is a topic of the queue %.80q", q.Name, other.Name)
		}
	}
	return errors.Join(problems...)
}

func (c Config) checkName(queue, field string, label func(field string) string) error {
	if err := wire.CheckTopicName(queue); err != nil {
		return badField(field, err)
	}
	own := topology.For(queue, c.Group)
	own.DisableTimers = c.DisableTimers
	derivesNames := !c.DisableTimers || (!c.DisableDeadLetters && c.DeadLetterTopic == "")
	if err := own.CheckNames(); err != nil && derivesNames {
		return badField(label("Group"), err)
	}
	if slices.Contains([]string{own.Queue, own.Retry, own.Timers, own.Control, own.Status, own.Gates}, c.DeadLetterTopic) {
		return badField(label("DeadLetterTopic"), fmt.Errorf("%q is a topic that the worker reads", c.DeadLetterTopic))
	}
	return nil
}

// match returns the entry of Queues whose pattern takes a topic.
func (c Config) match(topic string) (_ Queue, found bool) {
	named := slices.ContainsFunc(c.Queues, func(q Queue) bool { return q.Name == topic })
	i := slices.IndexFunc(c.Queues, func(q Queue) bool { return q.Pattern != nil && q.Pattern.MatchString(topic) })
	if named || i < 0 || !topology.MayBeQueue(topic) || topic == c.DeadLetterTopic {
		return Queue{}, false
	}
	q := c.Queues[i]
	q.Name = topic
	return q, true
}

// periodicsOf returns the schedules that belong to a queue.
func (c Config) periodicsOf(queue string, mux *shareq.Mux) []registry.Schedule {
	all := slices.Clone(registry.Of(mux).Schedules)
	return slices.DeleteFunc(all, func(p registry.Schedule) bool { return cmp.Or(p.Queue, c.firstName()) != queue })
}

// warnOfOthersSchedules is no error, so that a queue can move to another worker with the same mux.
func (c Config) warnOfOthersSchedules(mux *shareq.Mux) {
	for _, p := range registry.Of(mux).Schedules {
		_, matches := c.match(p.Queue)
		if p.Queue != "" && !matches && !slices.ContainsFunc(c.queues(), func(q Queue) bool { return q.Name == p.Queue }) {
			c.Logger.Warn("a schedule belongs to a queue that this worker does not have, so only that queue's workers fire it", "schedule", p.Name, "queue", p.Queue)
		}
	}
}
