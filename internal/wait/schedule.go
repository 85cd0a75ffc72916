package wait

import (
	"bytes"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

// A prefix and a schedule's name are the key of its last fired tick, or of its
// description. Both records are in the partition of the tick's key.
const (
	tickPrefix        = "periodic/"
	descriptionPrefix = "schedule/"
)

// maxSkew is how far the clocks of two owners may differ before that counts as a fault.
const maxSkew = 10 * time.Second

// IsAhead reports whether something that has happened lies so far after now that a clock must be wrong.
func IsAhead(at, now time.Time) bool { return at.Sub(now) > maxSkew }

// TickKey returns the key of a schedule's last tick.
func TickKey(name string) []byte { return []byte(tickPrefix + name) }

// DescriptionKey returns the key of a schedule's description.
func DescriptionKey(name string) []byte { return []byte(descriptionPrefix + name) }

// Description returns the value that tells readers a schedule's next tick, and that tick's record.
func Description(next time.Time, record *kgo.Record) []byte {
	return Timer{Due: next, Record: record}.valueAs(kindTick)
}

// scheduleOf reads the key of a schedule's last tick, or of its description.
func scheduleOf(raw *kgo.Record) (name string, isTick, ok bool) {
	if rest, found := bytes.CutPrefix(raw.Key, []byte(tickPrefix)); found {
		return string(rest), true, true
	}
	if rest, found := bytes.CutPrefix(raw.Key, []byte(descriptionPrefix)); found {
		return string(rest), false, true
	}
	return "", false, false
}

// StartMark stands in for the last tick of a schedule that has had none. It is never a
// whole second, as the ticks of workers' schedules are.
func StartMark(started time.Time) time.Time {
	if isStartMark(started) {
		return started
	}
	return started.Add(time.Nanosecond)
}

func isStartMark(tick time.Time) bool { return tick.Nanosecond() != 0 }

// Schedule is what the topic tells a reader of a periodic job.
type Schedule struct {
	Name string
	Last time.Time // zero if no tick has fired
	Next time.Time // zero if there is none, or it was stored in format version 1
	// Record is that of some tick. It is nil if the schedule was stored in format version 1, and no owner has had it since.
	Record *kgo.Record
	Since  time.Time // the last tick, or the mark that stands in for it
}

// Schedules is those of one partition, by name.
type Schedules map[string]Schedule

// Apply passes over a record that is no schedule's.
func (all Schedules) Apply(raw *kgo.Record) {
	name, isTick, ok := scheduleOf(raw)
	if !ok {
		return
	}
	s := all[name]
	kind, at, err := decodeTimerHead(raw.Value)
	switch {
	case isTick:
		s.Name, s.Since, s.Last, s.Next = name, at, at, decodeNext(raw.Value)
		if isStartMark(at) {
			s.Last = time.Time{}
		}
	case err == nil && kind == kindTick:
		body := wire.Fields{Rest: bytes.Clone(raw.Value[timerHeadBytes:])}
		s.Next = at
		s.Record, _ = body.Record() // nil if it cannot be read
	default:
		s.Record = nil
	}
	all[name] = s
}
