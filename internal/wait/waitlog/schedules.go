package waitlog

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/wait"
)

// Schedules returns the schedules in code that any owner has run, by name.
func (r *Reader) Schedules(ctx context.Context) ([]wait.Schedule, error) {
	partitions, err := r.catchUp(ctx)
	if err != nil {
		return nil, err
	}
	all := wait.Schedules{}
	for _, p := range partitions {
		// After partitions were added, a schedule can be in two until its owner has moved it.
		for name, schedule := range p.schedules {
			order := schedule.Since.Compare(all[name].Since)
			isHome := partlog.PartitionOf(wait.TickKey(name), len(partitions)) == p.number
			if !schedule.Since.IsZero() && (order > 0 || (order == 0 && isHome)) {
				all[name] = schedule
			}
		}
	}
	return slices.SortedFunc(maps.Values(all), func(a, b wait.Schedule) int { return strings.Compare(a.Name, b.Name) }), nil
}

// Stored is a schedule that was put at run time.
type Stored struct {
	wait.StoredSchedule
	wait.Definition // without a job, if a later release has written it
}

// StoredSchedules returns them in no order. If name is not empty, it returns only the one that has it.
func (r *Reader) StoredSchedules(ctx context.Context, name string) (all []Stored, err error) {
	partitions, err := r.catchUp(ctx)
	if err != nil {
		return nil, err
	}
	for _, p := range partitions {
		byOffset := map[int64]wait.StoredSchedule{}
		for s := range p.StoredSchedules(name) {
			byOffset[s.Ref.Offset()] = s
		}
		err := r.pick(ctx, p, slices.Sorted(maps.Keys(byOffset)), func(raw *kgo.Record) {
			definition, _ := wait.DefinitionOf(partlog.Clone(raw))
			all = append(all, Stored{StoredSchedule: byOffset[raw.Offset], Definition: definition})
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}
