package timer

import (
	"crypto/rand"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
)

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
func TopicSettings() map[string]string { return partlog.TopicSettings() }
