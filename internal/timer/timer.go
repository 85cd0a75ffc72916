// Package timer keeps durable timers in a compacted topic. A [Writer] sets them.
// Owners share the topic's partitions through a consumer group; an [Owner]
// produces each due timer's record to a target topic and then writes the timer's
// tombstone. So a timer fires at least once, and never before its time by the
// owner's clock.
package timer

import (
	"crypto/rand"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

// maxBatchBytes has room for the largest record inside a timer, inside a batch.
const maxBatchBytes = wire.MaxRecordBytes + 64<<10

// Timer is a record that waits for its time.
type Timer struct {
	// Key is unique to one wait. Setting it again replaces the timer, but only
	// until it is due: the tombstone of a firing deletes whatever the key holds.
	Key   string
	Due   time.Time
	Lease bool // the timer of a running job, which is counted apart

	// Record has the key, value and headers to produce. The rest is ignored.
	Record *kgo.Record
}

// Counts divides timers into three groups that do not overlap.
type Counts struct {
	Waiting int // not due yet, and no lease
	Leases  int // not due yet
	Due     int // of either sort, past their time and not yet fired
}

func (c *Counts) add(other Counts) {
	c.Waiting += other.Waiting
	c.Leases += other.Leases
	c.Due += other.Due
}

// NewKey returns a key that no other timer has.
func NewKey() string { return rand.Text() }

// TopicSettings returns what a timer topic is created with.
func TopicSettings() map[string]string {
	return map[string]string{
		"cleanup.policy":    "compact",
		"max.message.bytes": strconv.Itoa(maxBatchBytes),
		// The open segment is never compacted, and each new owner reads all of it.
		"segment.bytes": strconv.Itoa(50 << 20),
		"segment.ms":    strconv.FormatInt((10 * time.Minute).Milliseconds(), 10),
		// A reader that sees a timer must still find its tombstone further on.
		"delete.retention.ms": strconv.FormatInt(time.Hour.Milliseconds(), 10),
	}
}
