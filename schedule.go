package shareq

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"

	"github.com/shareq-go/shareq/internal/wire"
)

// Schedule says when a periodic job runs. Make one with [Cron] or [Every], whose
// errors [Task.Schedule] reports.
type Schedule struct {
	next  func(after time.Time) time.Time
	err   error
	queue string
}

// On names the queue that gets the jobs. Without it, that is the first of a worker's queues.
func (s Schedule) On(queue string) Schedule {
	s.queue = strings.TrimSpace(queue)
	if err := wire.CheckTopicName(s.queue); err != nil && s.err == nil {
		s.err = fmt.Errorf("its queue: %w", err)
	}
	return s
}

// Next returns the first tick that is later than after. It is zero if there is none, or if
// the schedule is not valid.
func (s Schedule) Next(after time.Time) time.Time {
	if s.next == nil {
		return time.Time{}
	}
	return s.next(after)
}

// Every ticks at the multiples of d, a whole number of seconds, counted from a
// midnight in UTC. So all workers agree, whenever they started: Every(time.Hour)
// ticks on the hour in UTC.
func Every(d time.Duration) Schedule {
	if d < time.Second || d%time.Second != 0 {
		return Schedule{err: fmt.Errorf("an interval must be a whole number of seconds, at least one, not %v", d)}
	}
	return Schedule{next: func(after time.Time) time.Time { return after.Truncate(d).Add(d).UTC() }}
}

// Cron ticks when the clock in a zone, or in UTC if zone is nil, matches a
// crontab expression: "minute hour day month weekday", or a name like "@daily".
//
// A time that daylight saving repeats ticks the first time only, and one that it
// skips ticks at the moment of the change. An expression that matches every hour
// keeps its pace through both.
func Cron(expr string, zone *time.Location) Schedule {
	schedule, err := parseCron(strings.Fields(expr), zone)
	if err != nil {
		return Schedule{err: fmt.Errorf("cron expression %.100q: %w", expr, err)}
	}
	return schedule
}

func parseCron(fields []string, zone *time.Location) (Schedule, error) {
	expr := strings.ToLower(strings.Join(fields, " "))
	if strings.HasPrefix(expr, "tz=") || strings.HasPrefix(expr, "cron_tz=") {
		return Schedule{}, errors.New("give the time zone as the second argument of Cron")
	}

	parser := cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.Extended | cron.DowOrDom)
	parser = parser.WithMaxSearchYears(40) // the longest wait for a fifth Monday in February
	parsed, err := parser.Parse(expr)
	if last := strings.LastIndex(expr, " ") + 1; err == nil && len(fields) == 5 {
		parsed, err = parser.Parse(expr[:last] + listWrappedWeekdays(expr[last:]))
	}
	if err != nil {
		return Schedule{}, err
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return Schedule{}, errors.New("it names no time of day; for an interval use Every")
	}
	if spec.Minute == 0 || spec.Hour == 0 { // a lone comma, for which the search would try each minute
		return Schedule{}, errors.New("a field is empty")
	}
	spec.Location = time.UTC
	c := calendar{spec, cmp.Or(zone, time.UTC)}
	if everyHour := uint64(1<<24 - 1); spec.Hour&everyHour == everyHour {
		return Schedule{next: c.nextReading}, nil
	}
	return Schedule{next: c.nextFirstReading}, nil
}

// calendar matches readings of a zone's clock, written as times in UTC. The cron
// package is never shown the zone, because it would match a repeated time twice.
type calendar struct {
	spec *cron.SpecSchedule
	zone *time.Location
}

// nextReading returns the next moment at which the clock shows a match.
func (c calendar) nextReading(after time.Time) time.Time {
	for within := after; ; {
		offset, _, end := c.period(within)
		reading := c.spec.Next(after.UTC().Add(offset))
		if reading.IsZero() {
			return time.Time{}
		}
		if tick := reading.Add(-offset); end.IsZero() || tick.Before(end) {
			return tick.In(c.zone)
		}
		within, after = end, end.Add(-1)
	}
}

// nextFirstReading returns the next moment at which the clock reaches or passes a
// match for the first time.
func (c calendar) nextFirstReading(after time.Time) time.Time {
	offset, start, end := c.period(after)
	highest := after.UTC().Add(offset)
	if !start.IsZero() {
		before, _, _ := c.period(start.Add(-1))
		if shown := start.UTC().Add(before - 1); shown.After(highest) {
			highest = shown
		}
	}
	reading := c.spec.Next(highest)
	if reading.IsZero() {
		return time.Time{}
	}
	for !end.IsZero() && !reading.Add(-offset).Before(end) {
		change := end
		if offset, _, end = c.period(change); reading.Add(-offset).Before(change) {
			return change.In(c.zone)
		}
	}
	return reading.Add(-offset).In(c.zone)
}

// period returns the zone's offset at t, and a stretch around t in which it holds.
func (c calendar) period(t time.Time) (offset time.Duration, start, end time.Time) {
	t = t.In(c.zone)
	_, seconds := t.Zone()
	if start, end = t.ZoneBounds(); !end.IsZero() && !end.After(t) {
		end = end.Add(24 * time.Hour) // past a zone's listed changes, ZoneBounds ends a leap year a day early
	}
	return time.Duration(seconds) * time.Second, start, end
}
