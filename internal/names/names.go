// Package names derives the topics and groups that belong to a queue's workers.
package names

import (
	"cmp"
	"fmt"
	"regexp"
)

// Set is every name that one group's workers use. Retry and Timers each name a
// topic and also the group that reads it.
type Set struct {
	Queue, Group  string
	Retry, Timers string
}

// For returns the names for a queue and its group, which defaults to the queue.
// Another group's topics begin with its own name, to fall under its ACL prefix.
func For(queue, group string) Set {
	group = cmp.Or(group, queue)
	prefix := queue
	if group != queue {
		prefix = group + "." + queue
	}
	return Set{Queue: queue, Group: group, Retry: prefix + ".retry", Timers: prefix + ".timers"}
}

var legalTopic = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// CheckTopic refuses a name that Kafka would.
func CheckTopic(name string) error {
	if !legalTopic.MatchString(name) || name == "." || name == ".." {
		return fmt.Errorf("%.80q is not a topic name: use 1 to 249 letters, digits, dots, dashes or underscores", name)
	}
	return nil
}
