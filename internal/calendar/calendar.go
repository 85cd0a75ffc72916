// Package calendar is the times at which periodic jobs tick: as a user gives them, and as a stored schedule keeps them.
package calendar

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/shareq-go/shareq/internal/wire"
)

// Next returns the first tick that is later than after, or zero if there is none.
type Next func(after time.Time) time.Time

// Latest returns the last tick in (after, now], where there must be one. It
// bisects, because a year's outage is millions of ticks of a fast schedule.
func (next Next) Latest(after, now time.Time) time.Time {
	passed := func(tick time.Time) bool { return !tick.IsZero() && !tick.After(now) }
	tick, bound := next(after), now // no tick lies in (bound, now]
	for passed(next(tick)) && bound.After(tick) {
		middle := tick.Add(bound.Sub(tick) / 2)
		if later := next(middle); passed(later) && later.After(tick) {
			tick = later
		} else {
			bound = middle
		}
	}
	return tick
}

// Times is what a schedule's ticks follow from.
type Times struct {
	Expr string // a cron expression, or everyPrefix and an interval
	Zone string // its name; "" for an interval
}

const everyPrefix = "every "

// Schedule is the content of a shareq.Schedule.
type Schedule struct {
	Times
	Next  Next // nil if there is an error, or no times are given
	Err   error
	Queue string

	zone *time.Location
}

// Every is as shareq.Every.
func Every(d time.Duration) Schedule {
	if d < time.Second || d%time.Second != 0 {
		return Schedule{Err: fmt.Errorf("an interval must be a whole number of seconds, at least one, not %v", d)}
	}
	next := func(after time.Time) time.Time { return after.Truncate(d).Add(d).UTC() }
	return Schedule{Times: Times{Expr: everyPrefix + d.String()}, Next: next}
}

// Cron is as shareq.Cron.
func Cron(expr string, zone *time.Location) Schedule {
	fields := strings.Fields(strings.ToLower(expr))
	s := Schedule{zone: cmp.Or(zone, time.UTC)}
	s.Times = Times{Expr: strings.Join(fields, " "), Zone: s.zone.String()}
	if s.Next, s.Err = parseCron(fields, s.zone); s.Err != nil {
		s.Err = fmt.Errorf("cron expression %.100q: %w", expr, s.Err)
	}
	return s
}

// Interval reports false for a cron expression.
func (t Times) Interval() (_ time.Duration, ok bool) {
	text, ok := strings.CutPrefix(t.Expr, everyPrefix)
	interval, err := time.ParseDuration(text)
	return interval, ok && err == nil
}

// Schedule reads stored times.
func (t Times) Schedule() Schedule {
	if interval, ok := t.Interval(); ok {
		return Every(interval)
	}
	zone, err := time.LoadLocation(t.Zone)
	if err != nil {
		return Schedule{Err: err}
	}
	return Cron(t.Expr, zone)
}

// maxName leaves room in an id for the tick.
const maxName = wire.MaxNameBytes - len("@2006-01-02T15:04:05Z")

// CheckName refuses what cannot be a schedule's.
func CheckName(name string) error {
	switch {
	case name == "" || len(name) > maxName:
		return fmt.Errorf("a name must have 1 to %d bytes, not %d", maxName, len(name))
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return errors.New("a name must be UTF-8 without control characters")
	}
	return nil
}

// Check reports why the schedule could never tick under a name.
func (s Schedule) Check(name string) error {
	switch err := CheckName(name); {
	case err != nil:
		return err
	case s.Err != nil:
		return s.Err
	case s.Next == nil:
		return errors.New("no times are given: use Cron or Every")
	case s.Next(time.Now()).IsZero():
		return errors.New("no date matches the cron expression")
	}
	return nil
}

// CheckZone refuses a zone that another process would not find by its name, such as the local one or a fixed offset.
func (s Schedule) CheckZone() error {
	if s.zone == nil {
		return nil
	}
	named, err := time.LoadLocation(s.Zone)
	isSame := err == nil && named != time.Local
	for month := 0; isSame && month < 12; month++ {
		at := time.Now().AddDate(0, month, 0)
		_, own := at.In(s.zone).Zone()
		_, byName := at.In(named).Zone()
		isSame = own == byName
	}
	if !isSame {
		return fmt.Errorf("workers could not find the zone %.80q by its name; use one of time.LoadLocation, such as Europe/Berlin", s.Zone)
	}
	return nil
}

// Holder is embedded in shareq.Schedule. Its one method is unexported, so users see no new name.
type Holder struct{ held Schedule }

// Hold returns the holder of a schedule.
func Hold(s Schedule) Holder { return Holder{held: s} }

func (h Holder) schedule() Schedule { return h.held }

// Of returns the content of a shareq.Schedule.
func Of(holder interface{ schedule() Schedule }) Schedule { return holder.schedule() }
