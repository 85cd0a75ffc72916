package shareq

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shareq-go/shareq/internal/calendar"
	"github.com/shareq-go/shareq/internal/registry"
	"github.com/shareq-go/shareq/internal/wire"
)

// Schedule has the mux's workers enqueue one job with these arguments at each
// tick, however many of them run. The job's id is the name, "@" and the tick in
// RFC 3339 UTC. The task still needs its handler.
//
// The name stands for the schedule across deploys. A new name begins with its
// next tick. Of the ticks that pass while no worker runs, the latest runs, once.
func (t Task[T]) Schedule(mux *Mux, name string, when Schedule, args T) error {
	periodic, err := t.newPeriodic(strings.TrimSpace(name), calendar.Of(when), args)
	if err != nil {
		return fmt.Errorf("shareq: schedule %.80q: %w", name, err)
	}
	registered := registry.Of(mux)
	if slices.ContainsFunc(registered.Schedules, func(p registry.Schedule) bool { return p.Name == periodic.Name }) {
		return fmt.Errorf("shareq: schedule %.80q: the name is taken", name)
	}
	registered.Schedules = append(registered.Schedules, periodic)
	return nil
}

func (t Task[T]) newPeriodic(name string, when calendar.Schedule, args T) (registry.Schedule, error) {
	if err := when.Check(name); err != nil {
		return registry.Schedule{}, err
	}
	value, err := t.codec.encode(args)
	if err != nil {
		return registry.Schedule{}, fmt.Errorf("encode the arguments of %q: %w", t.kind, err)
	}
	if err := wire.CheckLimits(nil, value, nil); err != nil {
		return registry.Schedule{}, err
	}
	return registry.Schedule{Name: name, Kind: t.kind, Value: value, Next: when.Next, Queue: when.Queue}, nil
}
