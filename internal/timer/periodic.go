package timer

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// tickPrefix and a schedule's name are the key of its last fired tick.
const tickPrefix = "periodic/"

// Periodic is a record to produce at each tick of a schedule. Of the ticks that
// pass while no owner can fire them, only the latest is fired. A schedule that is
// new to the topic begins with the first tick after its owner started.
type Periodic struct {
	Name   string
	Next   func(after time.Time) time.Time // the first tick later than after; zero if there is none
	Record func(tick time.Time) *kgo.Record
}

// startSchedules runs the schedules of this partition, once it has been read.
func (p *partition) startSchedules(ctx context.Context) {
	for _, schedule := range p.owner.cfg.Periodic {
		if partitionOf([]byte(tickPrefix+schedule.Name), p.owner.partitionCount) == p.number {
			last := p.ticks[schedule.Name]
			p.writers.Go(func() { p.runSchedule(ctx, schedule, last) })
		}
	}
}

func (p *partition) runSchedule(ctx context.Context, schedule Periodic, last time.Time) {
	advance := func(to time.Time) {
		last = to
		p.persist(&kgo.Record{Key: []byte(tickPrefix + schedule.Name), Value: encodeTick(to)})
	}
	if last.IsZero() { // written down, so that the next owner can tell a missed first tick
		advance(p.owner.started)
	}
	for ctx.Err() == nil {
		next, now := schedule.Next(last), time.Now().Round(0)
		if next.IsZero() {
			return
		}
		if next.After(now) {
			sleep(ctx, min(next.Sub(now), maxSleep))
			continue
		}
		tick := latestTick(schedule.Next, last, now)
		if err := p.owner.target.writeSpread(p.writes, schedule.Record(tick)); err != nil {
			p.report(err)
			sleep(ctx, retryPause)
			continue
		}
		p.owner.cfg.OnFire(time.Since(tick))
		advance(tick)
	}
}

// latestTick returns the last tick in (after, now], where there must be one. It
// bisects, because a year's outage is millions of ticks of a fast schedule.
func latestTick(next func(time.Time) time.Time, after, now time.Time) time.Time {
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
