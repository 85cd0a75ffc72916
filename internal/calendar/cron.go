package calendar

import (
	"errors"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

func parseCron(fields []string, zone *time.Location) (Next, error) {
	expr := strings.ToLower(strings.Join(fields, " "))
	if strings.HasPrefix(expr, "tz=") || strings.HasPrefix(expr, "cron_tz=") {
		return nil, errors.New("give the time zone as the second argument of Cron")
	}

	parser := cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.Extended | cron.DowOrDom)
	parser = parser.WithMaxSearchYears(40) // the longest wait for a fifth Monday in February
	parsed, err := parser.Parse(expr)
	if last := strings.LastIndex(expr, " ") + 1; err == nil && len(fields) == 5 {
		parsed, err = parser.Parse(expr[:last] + listWrappedWeekdays(expr[last:]))
	}
	if err != nil {
		return nil, err
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, errors.New("it names no time of day; for an interval use Every")
	}
	if spec.Minute == 0 || spec.Hour == 0 { // a lone comma, for which the search would try each minute
		return nil, errors.New("a field is empty")
	}
	spec.Location = time.UTC
	c := clock{spec: spec, zone: zone}
	if everyHour := uint64(1<<24 - 1); spec.Hour&everyHour == everyHour {
		return c.nextReading, nil
	}
	return c.nextFirstReading, nil
}

// clock matches readings of a zone's clock, written as times in UTC. The cron
// package is never shown the zone, because it would match a repeated time twice.
type clock struct {
	spec *cron.SpecSchedule
	zone *time.Location
}

// nextReading returns the next moment at which the clock shows a match.
func (c clock) nextReading(after time.Time) time.Time {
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
func (c clock) nextFirstReading(after time.Time) time.Time {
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
func (c clock) period(t time.Time) (offset time.Duration, start, end time.Time) {
	t = t.In(c.zone)
	_, seconds := t.Zone()
	if start, end = t.ZoneBounds(); !end.IsZero() && !end.After(t) {
		end = end.Add(24 * time.Hour) // past a zone's listed changes, ZoneBounds ends a leap year a day early
	}
	return time.Duration(seconds) * time.Second, start, end
}
