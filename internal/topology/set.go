package topology

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/shareq-go/shareq/internal/wire"
)

// These carry the product's name, because a user may well have a topic such as orders.status.
const controlSuffix, statusSuffix, gatesSuffix = ".shareq-control", ".shareq-status", ".shareq-gates"

// Set is the topics and groups that one group's workers use for one queue.
type Set struct {
	Queue, Group  string
	Retry, Timers string // each names a topic and also the group that reads it
	DeadLetters   string

	// Gates also names the group that reads it, and an ordered queue.
	Control, Status, Gates string

	DisableTimers bool // the lists leave out Retry, Timers, Control, Status and Gates
	Ordered       bool // the group Gates reads the queue, and Group does not
	StartAtLatest bool // a new Group starts after the jobs that are in Queue
}

// For returns the default set for a queue and its group, which defaults to the queue.
// Another group's topics begin with its own name, to fall under its ACL prefix.
func For(queue, group string) Set {
	group = cmp.Or(group, queue)
	prefix := queue
	if group != queue {
		prefix = group + "." + queue
	}
	return Set{
		Queue: queue, Group: group, Retry: prefix + ".retry", Timers: prefix + ".timers", DeadLetters: prefix + ".dlq",
		Control: prefix + controlSuffix, Status: prefix + statusSuffix, Gates: prefix + gatesSuffix,
	}
}

// CheckNames refuses a queue or a group whose name leaves no room for those of the set's topics.
func (s Set) CheckNames() error {
	longest := s.Control
	if s.DisableTimers {
		longest = s.DeadLetters
	}
	if err := wire.CheckTopicName(longest); err != nil {
		return fmt.Errorf("the queue's other topics are named after it and its group, but %w", err)
	}
	return nil
}

// Namesakes returns the other queues and groups whose derived topics have the same names.
// A dot both joins a group to its queue and may be part of either.
func (s Set) Namesakes() []Set {
	if s.DisableTimers {
		return nil
	}
	prefix := strings.TrimSuffix(s.Retry, ".retry")
	candidates := []Set{For(prefix, "")}
	for i := 1; i < len(prefix)-1; i++ {
		if prefix[i] == '.' {
			candidates = append(candidates, For(prefix[i+1:], prefix[:i]))
		}
	}
	return slices.DeleteFunc(candidates, func(other Set) bool { return other.Retry != s.Retry || other.Queue == s.Queue })
}

// MayBeQueue reports whether a pattern may take a topic for a queue. Names that shareq
// derives are ruled out, and so are those of Kafka's own topics and dead letters.
func MayBeQueue(topic string) bool {
	derived := slices.ContainsFunc([]string{".retry", ".timers", ".dlq", ".ledger", controlSuffix, statusSuffix, gatesSuffix}, func(suffix string) bool { return strings.HasSuffix(topic, suffix) })
	return !derived && !strings.HasPrefix(topic, "_") && !strings.HasPrefix(topic, "dlq.")
}

// MayBeOrdered reports false for a retry topic with its own group, which workers never read in order.
func MayBeOrdered(topic, group string) bool {
	return group != topic || !strings.HasSuffix(topic, ".retry")
}
