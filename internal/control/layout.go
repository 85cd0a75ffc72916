package control

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A queue's layout is facts that every worker must agree on for as long as a topic lasts. Each is a key with the
// topic's id in it, so writing one again changes nothing, and a recreated topic begins afresh.
const (
	spreadPrefix  = "spread/"  // then the id of a gates, status or timers topic, a slash and a number
	orderedPrefix = "ordered/" // then the id of a queue's topic
)

// Spread returns the record which says that keys are spread over so many of a topic's partitions.
// Partitions that are added later then stay unused, and move no key.
func Spread(topicID string, partitions int) *kgo.Record {
	return &kgo.Record{Key: []byte(spreadPrefix + topicID + "/" + strconv.Itoa(partitions)), Value: []byte("{}")}
}

// Ordered returns the record which says that a queue's topic is read in order.
func Ordered(topicID string) *kgo.Record {
	return &kgo.Record{Key: []byte(orderedPrefix + topicID), Value: []byte("{}")}
}

// layout is by topic id.
type layout struct {
	spreads map[string]int
	ordered map[string]bool
}

// apply reports whether a record is about the layout. Of several spreads the least counts, since that was the first.
func (l *layout) apply(record *kgo.Record) bool {
	if l.spreads == nil {
		l.spreads, l.ordered = map[string]int{}, map[string]bool{}
	}
	if topicID, found := strings.CutPrefix(string(record.Key), orderedPrefix); found {
		l.ordered[topicID] = record.Value != nil
		return true
	}
	rest, found := strings.CutPrefix(string(record.Key), spreadPrefix)
	topicID, number, _ := strings.Cut(rest, "/")
	if partitions, _ := strconv.Atoi(number); found && partitions > 0 && record.Value != nil {
		l.spreads[topicID] = min(partitions, cmp.Or(l.spreads[topicID], partitions))
	}
	return found
}

// Spread returns how many of a topic's partitions keys are spread over, or 0 if no worker has said.
func (v *View) Spread(topicID string) int {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.layout.spreads[topicID]
}

// IsOrdered reports whether a queue's topic has been read in order.
func (v *View) IsOrdered(topicID string) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.layout.ordered[topicID]
}

// HasOrdered reports whether IsOrdered may hold for any topic.
func (v *View) HasOrdered() bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return len(v.layout.ordered) > 0
}
