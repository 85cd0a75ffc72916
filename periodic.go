package shareq

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/shareq-go/shareq/internal/wire"
)

// maxScheduleName leaves room in an id for the tick.
const maxScheduleName = wire.MaxNameBytes - len("@2006-01-02T15:04:05Z")

// Periodic is a job that a worker enqueues at every tick of a schedule.
type Periodic struct {
	Name  string // unique in its mux; the id of each job is made from it and the tick
	Kind  string
	Value []byte
	Next  func(after time.Time) time.Time // the first tick later than after; zero if there is none
	Queue string                          // empty for the first of a worker's queues
}

// Periodics returns the periodic jobs that are registered.
func (m *Mux) Periodics() []Periodic {
	all := slices.Clone(m.periodic)
	for i := range all {
		all[i].Value = slices.Clone(all[i].Value)
	}
	return all
}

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
	if slices.ContainsFunc(mux.periodic, func(p Periodic) bool { return p.Name == periodic.Name }) {
		return fmt.Errorf("shareq: schedule %.80q: the name is taken", name)
	}
	mux.periodic = append(mux.periodic, periodic)
	return nil
}

func (t Task[T]) newPeriodic(name string, when Schedule, args T) (Periodic, error) {
	switch {
	case name == "" || len(name) > maxScheduleName:
		return Periodic{}, fmt.Errorf("a name must have 1 to %d bytes, not %d", maxScheduleName, len(name))
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return Periodic{}, errors.New("a name must be UTF-8 without control characters")
	case when.err != nil:
		return Periodic{}, when.err
	case when.next == nil:
		return Periodic{}, errors.New("no times are given: use Cron or Every")
	case when.next(time.Now()).IsZero():
		return Periodic{}, errors.New("no date matches the cron expression")
	}
	value, err := t.codec.encode(args)
	if err != nil {
		return Periodic{}, fmt.Errorf("encode the arguments of %q: %w", t.kind, err)
	}
	if err := wire.CheckLimits(nil, value, nil); err != nil {
		return Periodic{}, err
	}
	return Periodic{Name: name, Kind: t.kind, Value: value, Next: when.next, Queue: when.queue}, nil
}
