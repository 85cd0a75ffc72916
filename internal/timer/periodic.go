package timer

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
)

// A prefix and a schedule's name are the key of its last fired tick, or of its
// description. Both records are in the partition of the tick's key.
const (
	tickPrefix        = "periodic/"
	descriptionPrefix = "schedule/"
)

// maxSkew is how far the clocks of two owners may differ before that counts as a fault.
const maxSkew = 10 * time.Second

// IsAhead reports whether a tick that has fired lies so far in the future that a clock must be wrong.
func IsAhead(tick time.Time) bool { return time.Until(tick) > maxSkew }

// Periodic is a record to produce at each tick of a schedule. Of the ticks that
// pass while no owner can fire them, only the latest is fired. A schedule that is
// new to the topic, or whose times have changed, begins with the first tick after its
// owner started.
type Periodic struct {
	Name   string
	Next   func(after time.Time) time.Time // the first tick later than after; zero if there is none
	Record func(tick time.Time) *kgo.Record
}

func tickKey(name string) []byte { return []byte(tickPrefix + name) }

func descriptionKey(name string) []byte { return []byte(descriptionPrefix + name) }

// tickOf reads a record under a schedule's key. The time is zero if it holds no tick.
func tickOf(raw *kgo.Record) (name string, tick time.Time, ok bool) {
	rest, ok := bytes.CutPrefix(raw.Key, []byte(tickPrefix))
	if !ok {
		return "", time.Time{}, false
	}
	_, tick, _ = decodeHead(raw.Value)
	return string(rest), tick, true
}

// runSchedules runs the schedules whose keys belong to this partition. Those change
// when partitions are added.
func (p *partition) runSchedules(ctx context.Context) {
	for ctx.Err() == nil {
		count, grown := p.owner.log.Partitions()
		current, cancel := context.WithCancel(ctx)
		var schedules sync.WaitGroup
		schedules.Go(func() { p.startSchedules(current, count, &schedules) })
		select {
		case <-grown:
		case <-ctx.Done():
		}
		cancel()
		schedules.Wait()
	}
}

func (p *partition) startSchedules(ctx context.Context, count int, running *sync.WaitGroup) {
	own := slices.DeleteFunc(slices.Clone(p.owner.cfg.Periodic), func(schedule Periodic) bool {
		return partlog.PartitionOf(tickKey(schedule.Name), count) != p.log.Number
	})
	var ticks tickStates
	if len(own) == 0 || p.log.AtEnd(ctx, func() { ticks = p.lastTicks() }) != nil {
		return
	}
	var arrived []Periodic // new, or from another partition
	for _, schedule := range own {
		if state := ticks[schedule.Name]; state.last.IsZero() {
			arrived = append(arrived, schedule)
		} else {
			running.Go(func() { p.runSchedule(ctx, schedule, count, state) })
		}
	}
	earlier, err := p.findTicks(ctx, arrived, count)
	if err != nil {
		return
	}
	for _, schedule := range arrived {
		running.Go(func() { p.runSchedule(ctx, schedule, count, p.adopt(schedule, earlier)) })
	}
}

// findTicks looks for schedules' ticks wherever their keys belonged when the topic
// had fewer partitions, and returns them by partition. It fails only if ctx ends.
func (p *partition) findTicks(ctx context.Context, schedules []Periodic, count int) (map[int32]tickStates, error) {
	found := map[int32]tickStates{}
	for _, schedule := range schedules {
		for fewer := 1; fewer < count; fewer++ {
			found[partlog.PartitionOf(tickKey(schedule.Name), fewer)] = tickStates{}
		}
	}
	delete(found, p.log.Number)
	for number, states := range found {
		for {
			err := p.owner.log.Scan(ctx, number, states.apply)
			if err == nil {
				break
			}
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
			p.log.Report(err)
			partlog.Sleep(ctx, partlog.RetryPause)
		}
	}
	return found, nil
}

// adopt moves a schedule's state to this partition, and returns it. A new
// schedule gets the owner's start, so that the next owner can tell a missed first tick.
func (p *partition) adopt(schedule Periodic, earlier map[int32]tickStates) (state tickState) {
	name, started := schedule.Name, p.owner.started
	for _, states := range earlier {
		if states[name].last.After(state.last) {
			state = states[name]
		}
	}
	if state.last.IsZero() {
		state = state.storedBy(started, startMark(started), schedule.Next(started))
	}
	if p.storeTick(p.log.Number, name, state.encode()) != nil {
		return state
	}
	for number, states := range earlier {
		if !states[name].last.IsZero() { // the key may return there, and would find an old tick
			_ = p.storeTick(number, name, nil)
			_ = wait(func(done func(error)) { p.log.Store(number, descriptionKey(name), nil, done) })
		}
	}
	return state
}

// resume returns the time after which a schedule's ticks fire. If the schedule has changed,
// it stores the new next tick where an old worker's description does not replace it.
func (p *partition) resume(schedule Periodic, state tickState) (time.Time, tickState) {
	started := p.owner.started
	from := state.resumeFrom(schedule.Next, started, time.Now().Round(0))
	if next := schedule.Next(from); !next.Equal(state.next) && !state.isReplaced(started) {
		state = state.storedBy(started, state.last, next)
		_ = p.storeTick(p.log.Number, schedule.Name, state.encode())
	}
	return from, state
}

func (p *partition) runSchedule(ctx context.Context, schedule Periodic, count int, state tickState) {
	last, state := p.resume(schedule, state)
	described := false
	for ctx.Err() == nil {
		now := time.Now().Round(0)
		if IsAhead(last) {
			p.log.Logger.Warn("a schedule's last tick is in the future, so it goes on from now; check the workers' clocks",
				"schedule", schedule.Name, "last_tick", last, "ahead", last.Sub(now).Round(time.Second))
			schedule.Next = without(schedule.Next, last)
			last = now
			described = false
		}
		next := schedule.Next(last)
		if !described {
			p.describe(schedule, next)
			described = true
		}
		if next.IsZero() {
			return
		}
		if next.After(now) {
			partlog.Sleep(ctx, min(next.Sub(now), maxSleep))
			continue
		}
		if p.owner.log.AwaitResume(ctx) {
			continue
		}
		// Another owner may have heard of new partitions first, and taken the schedule.
		p.owner.log.Refresh(ctx)
		if current, _ := p.owner.log.Partitions(); current != count || ctx.Err() != nil {
			return
		}
		tick := latestTick(schedule.Next, last, now)
		if err := wait(func(done func(error)) { p.log.Produce(schedule.Record(tick), done) }); err != nil {
			p.log.Report(err)
			partlog.Sleep(ctx, partlog.RetryPause)
			continue
		}
		p.owner.cfg.OnFire(time.Since(tick))
		last = tick
		state = state.storedBy(p.owner.started, tick, schedule.Next(tick))
		_ = p.storeTick(p.log.Number, schedule.Name, state.encode())
	}
}

// without leaves out a tick that has fired early.
func without(next func(time.Time) time.Time, fired time.Time) func(time.Time) time.Time {
	return func(after time.Time) time.Time {
		if tick := next(after); !tick.Equal(fired) {
			return tick
		}
		return next(fired)
	}
}

// describe stores what [Reader.Schedules] shows. No tick waits for it, or fails with it.
func (p *partition) describe(schedule Periodic, next time.Time) {
	key, description := descriptionKey(schedule.Name), Timer{Due: next, Record: schedule.Record(next)}
	p.owner.log.Log().Start(p.log.Writes, partlog.Write{
		Partition: p.log.Number,
		Key:       key,
		Size:      len(key) + encodedBytes(description),
		Body:      func() ([]byte, []kgo.RecordHeader) { return encodeAs(kindTick, description), nil },
		Done: func(err error) {
			if err != nil && p.log.Writes.Err() == nil {
				p.log.Logger.Warn("cannot store a schedule's job, so `shareq schedules` does not know it", "schedule", schedule.Name, "error", err)
			}
		},
	})
}

// storeTick fails only when the partition's time to write is over.
func (p *partition) storeTick(number int32, name string, value []byte) error {
	return wait(func(done func(error)) { p.log.Store(number, tickKey(name), value, done) })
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
