package checker

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/test/workload"
)

// ScheduleChange is a put or a deletion of a stored schedule. The last of each schedule must be a deletion.
type ScheduleChange struct {
	Name             string
	Put              int           // as in its job's plan; 0 for a deletion
	Interval         time.Duration // likewise
	Began, Confirmed time.Time

	// MayBeUnseen means that compaction may have removed the change before an owner had stored what follows from it.
	MayBeUnseen bool
}

// Tick is a job that a stored schedule has made.
type Tick struct {
	ID  string
	At  time.Time
	Put int
}

// TickOf reports false for a record of the retry topic that is no tick, or one that a worker has passed on.
func TickOf(raw *kgo.Record) (_ Tick, ok bool) {
	var p workload.Plan
	job, _ := wire.ParseCopy(raw)
	isTick := job.Born().Position == wire.PositionOf(raw) && json.Unmarshal(workload.NewOpener().Value(&job.Job), &p) == nil && p.Put > 0
	return Tick{ID: job.ID, At: job.EnqueuedAt, Put: p.Put}, isTick
}

// CheckTicks holds the records of a retry topic against the changes, and returns how many jobs each tick has made, by id.
func CheckTicks(retries []*kgo.Record, changes []ScheduleChange) (fired map[string]int, problems error) {
	fired = map[string]int{}
	for _, raw := range retries {
		tick, isTick := TickOf(raw)
		if !isTick {
			continue
		}
		fired[tick.ID]++
		if name, _, _ := strings.Cut(tick.ID, "@"); !tick.followsFrom(ChangesOf(name, changes)) {
			problems = errors.Join(problems, fmt.Errorf("job %s has the arguments of put %d, which has no such tick", tick.ID, tick.Put))
		}
	}
	return fired, problems
}

// ChangesOf returns those of one schedule.
func ChangesOf(name string, all []ScheduleChange) []ScheduleChange {
	return slices.DeleteFunc(slices.Clone(all), func(c ScheduleChange) bool { return c.Name != name })
}

// followsFrom reports whether the tick is one of its put's, after those times were first put, and before the next change.
func (t Tick) followsFrom(changes []ScheduleChange) bool {
	own := slices.IndexFunc(changes, func(c ScheduleChange) bool { return c.Put == t.Put })
	first := own
	for i := own - 1; i >= 0 && (changes[i].Interval == changes[own].Interval || changes[i].MayBeUnseen); i-- {
		if changes[i].Interval == changes[own].Interval {
			first = i
		}
	}
	return t.At.Truncate(changes[own].Interval).Equal(t.At) && t.At.After(changes[first].Began) && !t.At.After(changes[own+1].Confirmed)
}
