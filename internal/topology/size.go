package topology

import (
	"maps"
	"strconv"

	"github.com/shareq-go/shareq/internal/wire"
)

const (
	// MaxMessageBytes is the setting that bounds a topic's records.
	MaxMessageBytes = "max.message.bytes"

	// usualMessageBytes is Kafka's default, up to which clients fill their batches.
	usualMessageBytes = 1<<20 + 12
)

// QueueLimit returns the [MaxMessageBytes] of a queue whose largest job has a key and a value of so many bytes.
func QueueLimit(jobBytes int) int { return max(jobBytes+2*wire.MaxHeaderBytes, usualMessageBytes) }

// Sized returns the topic as it must be if the queue has a limit: with that, or with room for it and for all that shareq adds to a job.
func (t Topic) Sized(queueLimit int) Topic {
	if _, holdsJobs := t.Settings[MaxMessageBytes]; !holdsJobs && t.Kind != QueueTopic {
		return t
	}
	limit := queueLimit
	if t.Kind != QueueTopic {
		limit = min(queueLimit+wire.MaxRecordBytes-wire.MaxJobBytes, wire.MaxRecordBytes)
	}
	t.Settings = maps.Clone(t.Settings)
	t.Settings[MaxMessageBytes] = strconv.Itoa(limit)
	return t
}
