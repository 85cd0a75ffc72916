package timer

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/wire"
)

// Schedule is what the topic holds of a [Periodic].
type Schedule struct {
	Name string
	Last time.Time // zero if no tick has fired
	Next time.Time // zero if there is none, or it was stored in format version 1

	// Record is that of some tick. It is nil if the schedule was stored in format version 1, and no owner has had it since.
	Record *kgo.Record

	since time.Time // the last tick, or the mark that stands in for it
}

// Schedules returns the schedules that any owner has run, by name.
func (r *Reader) Schedules(ctx context.Context, client *kgo.Client, topic string) ([]Schedule, error) {
	partitions, err := r.catchUp(ctx, client, topic)
	if err != nil {
		return nil, err
	}
	all := map[string]Schedule{}
	for number, m := range partitions {
		// After partitions were added, a schedule can be in two until its owner has moved it.
		for name, schedule := range m.schedules {
			order := schedule.since.Compare(all[name].since)
			isHome := partlog.PartitionOf(tickKey(name), len(partitions)) == int32(number)
			if !schedule.since.IsZero() && (order > 0 || (order == 0 && isHome)) {
				all[name] = schedule
			}
		}
	}
	return slices.SortedFunc(maps.Values(all), func(a, b Schedule) int { return strings.Compare(a.Name, b.Name) }), nil
}

func applyToSchedules(schedules map[string]Schedule, raw *kgo.Record) {
	if name, tick, ok := tickOf(raw); ok {
		s := schedules[name]
		s.Name, s.since = name, tick
		s.Last, s.Next = tick, decodeNext(raw.Value)
		if isStartMark(tick) {
			s.Last = time.Time{}
		}
		schedules[name] = s
	} else if name, ok := bytes.CutPrefix(raw.Key, []byte(descriptionPrefix)); ok {
		s := schedules[string(name)]
		s.Record = nil
		if k, next, err := decodeHead(raw.Value); err == nil && k == kindTick {
			s.Next = next
			body := wire.Fields{Rest: bytes.Clone(raw.Value[headBytes:])}
			s.Record, _ = body.Record() // nil if it cannot be read
		}
		schedules[string(name)] = s
	}
}

// startMark stands in for the last tick of a schedule that has had none. It is never a
// whole second, as the ticks of workers' schedules are.
func startMark(started time.Time) time.Time {
	if isStartMark(started) {
		return started
	}
	return started.Add(time.Nanosecond)
}

func isStartMark(tick time.Time) bool { return tick.Nanosecond() != 0 }
