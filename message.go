package shareq

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

// Message is a job with its arguments still encoded. A handler may keep it and
// change it: retries and dead letters are made from the worker's own copy.
type Message struct {
	ID      string // the same on every attempt and after a replay
	Kind    string
	Queue   string
	Key     []byte
	Value   []byte
	Headers []kgo.RecordHeader // all that the producer set

	Attempt     int // starts at 1
	MaxAttempts int
	EnqueuedAt  time.Time
	Deadline    time.Time // after which the job is not started; zero if it has none
	Source      Position  // where the job was enqueued

	// TopicID is Kafka's id of the topic, if the record had no id and ID is its position.
	TopicID string

	Batch Batch `json:",omitzero"`

	Run Run `json:"-"`
}

// IdempotencyKey names the job on every attempt and after a replay. It is the ID and, if
// that is a position, "@" and the TopicID, since a recreated topic uses its positions again.
func (m *Message) IdempotencyKey() string {
	if m.TopicID == "" {
		return m.ID
	}
	return m.ID + "@" + m.TopicID
}

// Header returns the value of the last header with that key, or "".
func (m *Message) Header(key string) string {
	for _, h := range slices.Backward(m.Headers) {
		if h.Key == key {
			return string(h.Value)
		}
	}
	return ""
}

// Tenant returns what was given to the option [Tenant], or "".
func (m *Message) Tenant() string { return m.Header(wire.HeaderTenant) }

// Job is a [Message] with its arguments decoded.
type Job[T any] struct {
	Message
	Args T
}

// Position is where a record stands in Kafka.
type Position struct {
	Topic     string
	Partition int32
	Offset    int64
}

// String returns topic/partition/offset.
func (p Position) String() string { return wire.Position(p).String() }
