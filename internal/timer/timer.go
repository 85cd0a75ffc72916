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

// parked, in Unix microseconds, is in the year 9999, and no round time that a user would give.
const parked = 253402300000_000001

// ParkedDue returns the due time of a timer that waits until [Orders] releases it.
func ParkedDue() time.Time { return time.UnixMicro(parked) }

// Parked reports whether the timer has the time [ParkedDue].
func (t Timer) Parked() bool { return t.Due.Equal(ParkedDue()) }

// Counts divides timers into groups that do not overlap.
type Counts struct {
	Waiting int // not due yet, and neither a lease nor parked
	Parked  int
	Leases  int // not due yet
	Due     int // of either sort, past their time and not yet fired
}

func (c *Counts) add(other Counts) {
	c.Waiting += other.Waiting
	c.Parked += other.Parked
	c.Leases += other.Leases
	c.Due += other.Due
}

// NewKey returns a key that no other timer has.
func NewKey() string { return rand.Text() }

// TopicSettings returns what a timer topic is created with.
func TopicSettings() map[string]string { return partlog.TopicSettings() }
