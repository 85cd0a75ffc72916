package owner

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/calendar"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/wait"
)

// Periodic is a record to produce at each tick of a schedule. Of the ticks that
// pass while no owner can fire them, only the latest is fired. A schedule that is
// new to the topic, or whose times have changed, begins with the first tick after its
// owner started.
type Periodic struct {
	Name string
	Next calendar.Next

	// Record may block. If it has no record now, it is asked again.
	Record func(ctx context.Context, tick time.Time) (_ *kgo.Record, ok bool)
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
		return partlog.PartitionOf(wait.TickKey(schedule.Name), count) != p.log.Number
	})
	var ticks wait.Ticks
	if len(own) == 0 || p.log.AtEnd(ctx, func() { p.locked(func(m *wait.Machine) { ticks = m.Ticks() }) }) != nil {
		return
	}
	var arrived []Periodic // new, or from another partition
	for _, schedule := range own {
		if state := ticks[schedule.Name]; state.Last.IsZero() {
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
func (p *partition) findTicks(ctx context.Context, schedules []Periodic, count int) (map[int32]wait.Ticks, error) {
	found := map[int32]wait.Ticks{}
	for _, schedule := range schedules {
		for fewer := 1; fewer < count; fewer++ {
			found[partlog.PartitionOf(wait.TickKey(schedule.Name), fewer)] = wait.Ticks{}
		}
	}
	delete(found, p.log.Number)
	for number, states := range found {
		for {
			err := p.owner.log.Scan(ctx, number, func(raw *kgo.Record) { states.Apply(raw) })
			if err == nil {
				break
			}
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
			p.log.Report(err)
			idle.Sleep(ctx, partlog.RetryPause)
		}
	}
	return found, nil
}

// adopt moves a schedule's state to this partition, and returns it. A new
// schedule gets the owner's start, so that the next owner can tell a missed first tick.
func (p *partition) adopt(schedule Periodic, earlier map[int32]wait.Ticks) (state wait.TickState) {
	name, started := schedule.Name, p.owner.started
	for _, states := range earlier {
		if states[name].Last.After(state.Last) {
			state = states[name]
		}
	}
	if state.Last.IsZero() {
		state = state.StoredBy(started, time.Now(), wait.StartMark(started), schedule.Next(started))
	}
	if p.storeTick(p.log.Number, name, state.Encode()) != nil {
		return state
	}
	for number, states := range earlier {
		if !states[name].Last.IsZero() { // the key may return there, and would find an old tick
			_ = p.storeTick(number, name, nil)
			_ = p.log.Store(number, wait.DescriptionKey(name), nil)
		}
	}
	return state
}

// resume returns the time after which a schedule's ticks fire. If the schedule has changed,
// it stores the new next tick where an old worker's description does not replace it.
func (p *partition) resume(schedule Periodic, state wait.TickState) (time.Time, wait.TickState) {
	started := p.owner.started
	from := state.ResumeFrom(schedule.Next, started, time.Now().Round(0))
	if next := schedule.Next(from); !next.Equal(state.Next) && !state.IsReplaced(started, time.Now()) {
		state = state.StoredBy(started, time.Now(), state.Last, next)
		_ = p.storeTick(p.log.Number, schedule.Name, state.Encode())
	}
	return from, state
}

func (p *partition) runSchedule(ctx context.Context, schedule Periodic, count int, state wait.TickState) {
	last, state := p.resume(schedule, state)
	described := false
	for ctx.Err() == nil {
		now := time.Now().Round(0)
		if wait.IsAhead(last, now) {
			p.log.Logger.Warn("a schedule's last tick is in the future, so it goes on from now; check the workers' clocks",
				"schedule", schedule.Name, "last_tick", last, "ahead", last.Sub(now).Round(time.Second))
			schedule.Next = without(schedule.Next, last)
			last = now
			described = false
		}
		next := schedule.Next(last)
		if !described {
			if described = p.describe(ctx, schedule, next); !described {
				idle.Sleep(ctx, partlog.RetryPause)
				continue
			}
		}
		if next.IsZero() {
			return
		}
		if next.After(now) {
			idle.Sleep(ctx, min(next.Sub(now), maxSleep))
			continue
		}
		tick := schedule.Next.Latest(last, now)
		record, ok := schedule.Record(ctx, tick)
		if !ok {
			idle.Sleep(ctx, partlog.RetryPause)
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
		if err := p.log.Produce(record); err != nil {
			p.log.Report(err)
			idle.Sleep(ctx, partlog.RetryPause)
			continue
		}
		p.owner.cfg.OnFire(time.Since(tick))
		last = tick
		state = state.StoredBy(p.owner.started, time.Now(), tick, schedule.Next(tick))
		_ = p.storeTick(p.log.Number, schedule.Name, state.Encode())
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

// describe stores what readers show of a schedule. No tick waits for the write, or fails with it.
func (p *partition) describe(ctx context.Context, schedule Periodic, next time.Time) (hasRecord bool) {
	job, ok := schedule.Record(ctx, next)
	if !ok {
		return false
	}
	record := &kgo.Record{Key: wait.DescriptionKey(schedule.Name), Value: wait.Description(next, job)}
	p.owner.log.Log().Start(p.log.Writes, partlog.WriteOf(p.log.Number, record, func(err error) {
		if err != nil && p.log.Writes.Err() == nil {
			p.log.Logger.Warn("cannot store a schedule's job, so `shareq schedules` does not know it", "schedule", schedule.Name, "error", err)
		}
	}))
	return true
}

// storeTick fails only when the partition's time to write is over.
func (p *partition) storeTick(number int32, name string, value []byte) error {
	return p.log.Store(number, wait.TickKey(name), value)
}
