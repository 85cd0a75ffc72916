package shareq

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/shareq-go/shareq/internal/registry"
	"github.com/shareq-go/shareq/internal/wire"
)

// maxScheduleName leaves room in an id for the tick.
const maxScheduleName = wire.MaxNameBytes - len("@2006-01-02T15:04:05Z")

// Schedule has the mux's workers enqueue one job with these arguments at each
// tick, however many of them run. The job's id is the name, "@" and the tick in
// RFC 3339 UTC. The task still needs its handler.
//
// The name stands for the schedule across deploys. A new name begins with its
// next tick. Of the ticks that pass while no worker runs, the latest runs, once.
func (t Task[T]) Schedule(mux *Mux, name string, when Schedule, args T) error {
	periodic, err := t.newPeriodic(strings.TrimSpace(name), when, args)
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

func (t Task[T]) newPeriodic(name string, when Schedule, args T) (registry.Schedule, error) {
	switch {
	case name == "" || len(name) > maxScheduleName:
		return registry.Schedule{}, fmt.Errorf("a name must have 1 to %d bytes, not %d", maxScheduleName, len(name))
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return registry.Schedule{}, errors.New("a name must be UTF-8 without control characters")
	case when.err != nil:
		return registry.Schedule{}, when.err
	case when.next == nil:
		return registry.Schedule{}, errors.New("no times are given: use Cron or Every")
	case when.next(time.Now()).IsZero():
		return registry.Schedule{}, errors.New("no date matches the cron expression")
	}
	value, err := t.codec.encode(args)
	if err != nil {
		return registry.Schedule{}, fmt.Errorf("encode the arguments of %q: %w", t.kind, err)
	}
	if err := wire.CheckLimits(nil, value, nil); err != nil {
		return registry.Schedule{}, err
	}
	return registry.Schedule{Name: name, Kind: t.kind, Value: value, Next: when.next, Queue: when.queue}, nil
}
