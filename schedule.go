package shareq

import (
	"fmt"
	"strings"
	"time"

	"github.com/shareq-go/shareq/internal/calendar"
	"github.com/shareq-go/shareq/internal/wire"
)

// Schedule says when a periodic job runs. Make one with [Cron] or [Every], whose
// errors [Task.Schedule] and an inspector's PutSchedule report.
type Schedule struct{ heldSchedule }

type heldSchedule = calendar.Holder // it keeps the field's name unexported

// On names the queue that gets the jobs. Without it, that is the first of a worker's queues.
func (s Schedule) On(queue string) Schedule {
	when := calendar.Of(s)
	when.Queue = strings.TrimSpace(queue)
	if err := wire.CheckTopicName(when.Queue); err != nil && when.Err == nil {
		when.Err = fmt.Errorf("its queue: %w", err)
	}
	return Schedule{calendar.Hold(when)}
}

// Next returns the first tick that is later than after. It is zero if there is none, or if
// the schedule is not valid.
func (s Schedule) Next(after time.Time) time.Time {
	next := calendar.Of(s).Next
	if next == nil {
		return time.Time{}
	}
	return next(after)
}

// Every ticks at the multiples of d, a whole number of seconds, counted from a
// midnight in UTC. So all workers agree, whenever they started: Every(time.Hour)
// ticks on the hour in UTC.
func Every(d time.Duration) Schedule { return Schedule{calendar.Hold(calendar.Every(d))} }

// Cron ticks when the clock in a zone, or in UTC if zone is nil, matches a
// crontab expression: "minute hour day month weekday", or a name like "@daily".
//
// A time that daylight saving repeats ticks the first time only, and one that it
// skips ticks at the moment of the change. An expression that matches every hour
// keeps its pace through both.
func Cron(expr string, zone *time.Location) Schedule {
	return Schedule{calendar.Hold(calendar.Cron(expr, zone))}
}
