package shareq

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

// Message is a job with its arguments still encoded. A handler may keep it, but
// must not change the bytes of Key, Value or Headers: retries are made from them.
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
