package wait

import (
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/wire"
)

// Timer is a record that waits for its time.
type Timer struct {
	// Key is unique to one wait. Setting it again replaces the timer, but only until it is due: the tombstone of a
	// firing deletes whatever the key holds. Without one, each write is a new timer, for which any partition will do.
	Key   string
	Due   time.Time
	Lease bool // the timer of a running job, which is counted apart
	// Record has the key, value and headers to produce. The rest is ignored.
	Record *kgo.Record
}

// pausedDue is in the year 9999, and no round time that a user would give.
const pausedDue = 253402300000_000001

// PausedDue returns the due time of a timer that waits for the end of a pause.
func PausedDue() time.Time { return time.UnixMicro(pausedDue) }

// IsPaused reports whether the timer has the time [PausedDue].
func (t Timer) IsPaused() bool { return t.Due.Equal(PausedDue()) }

// NewKey returns a key that no other timer has.
func NewKey() string { return rand.Text() }

// Encode returns the write that sets the timer. The timer's record must not change until that is done.
//
// All writes of one key must go through one partlog.Writer. It keeps them in order, and in one
// partition even if partitions are added.
func (t Timer) Encode(int) (partlog.Write, error) {
	if size := wire.Size(t.Record.Key, t.Record.Value, t.Record.Headers); size > wire.MaxRecordBytes {
		const format = "the timer's record is %d bytes, over the limit of %d: %w"
		return partlog.Write{}, fmt.Errorf(format, size, wire.MaxRecordBytes, kerr.MessageTooLarge)
	}
	key, partition := t.Key, partlog.KeyPartition
	if key == "" && !t.Lease { // nobody could extend or delete such a lease
		key, partition = NewKey(), partlog.AnyPartition
	}
	write, err := Deletion(key).Encode(0)
	write.Partition = partition
	write.Size += t.size()
	write.Body = func() ([]byte, []kgo.RecordHeader) { return t.value(), nil }
	return write, err
}

// Deletion is the key of a timer that is to be deleted.
type Deletion string

// Encode returns the write of the timer's tombstone.
func (key Deletion) Encode(int) (partlog.Write, error) {
	if key == "" {
		return partlog.Write{}, errors.New("a timer needs a key")
	}
	return partlog.Write{Partition: partlog.KeyPartition, Key: []byte(key), Size: len(key)}, nil
}

// StoredTimer is a timer, and where its record is.
type StoredTimer struct {
	Timer
	Partition int32
	Offset    int64
}

// TimerOf reports false for a record that is no timer, or one that it cannot read.
func TimerOf(raw *kgo.Record) (StoredTimer, bool) {
	t, err := DecodeTimer(raw)
	return StoredTimer{Timer: t, Partition: raw.Partition, Offset: raw.Offset}, err == nil
}

// Change is a timer that was read, and is to be replaced. Of several changes to one timer, at most one fires.
type Change StoredTimer

// Encode returns a write to the partition where the timer is. That need not be its key's, if partitions have been added.
func (c Change) Encode(int) (partlog.Write, error) {
	write, err := c.Timer.Encode(0)
	write.Partition = c.Partition
	write.Body = func() ([]byte, []kgo.RecordHeader) { return c.value(), []kgo.RecordHeader{{Key: headerChanged}} }
	return write, err
}
