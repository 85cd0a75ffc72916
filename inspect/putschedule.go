package inspect

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/calendar"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/steprun"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
	"github.com/shareq-go/shareq/internal/wire"
)

// ErrScheduleInCode means that a name is that of a schedule in the workers' code.
var ErrScheduleInCode = errors.New("the workers' code has a schedule of that name")

// PutSchedule stores a schedule, or replaces the one with its name. Whichever workers the queue has then enqueue the
// job at each tick, as for [shareq.Task.Schedule]. No tick after the call returns has the earlier job or times.
//
// The next tick moves only if the expression or the zone has changed, and then it counts from now. So
// every replica of a service may put the same schedule at its start. The zone must be one of [time.LoadLocation].
// The job can have a tenant, a priority, a key and headers, but no id, delay, deadline or later link.
// It is sealed if the inspector has keys. With [Config.StatusesOnly], a name that the code has too is not refused, and does not tick.
func (in *Inspector) PutSchedule(ctx context.Context, name string, when shareq.Schedule, job shareq.Spec) error {
	name, times := strings.TrimSpace(name), calendar.Of(when)
	record, err := in.scheduledRecord(ctx, job)
	if times.Queue != "" && times.Queue != in.queue.Names.Queue {
		err = fmt.Errorf("it is on the queue %q, and this inspector is of %q", times.Queue, in.queue.Names.Queue)
	}
	if err := cmp.Or(times.Check(name), times.CheckZone(), err); err != nil {
		return fmt.Errorf("schedule %.80q: %w", name, err)
	}
	place, err := in.placeOfSchedules(ctx)
	if err != nil {
		return err
	}
	if place.inCode[name] {
		remedy := "choose another name, or remove it from the code; if it is then listed as overdue, delete it"
		return admin.Remedy(ErrScheduleInCode, fmt.Sprintf("a worker has run a schedule named %.80q from its code", name), remedy)
	}
	definition := wait.Definition{Name: name, Times: times.Times, By: userOf(ctx), At: time.Now(), Job: record}
	return in.queue.Waits.Write(ctx, in.queue.Names.Timers, wait.SchedulePartition(name, place.spread), definition.Record())
}

// scheduledRecord returns what all jobs of a schedule have in common.
func (in *Inspector) scheduledRecord(ctx context.Context, spec shareq.Spec) (*kgo.Record, error) {
	placeholder := rand.Text()
	record, id, err := steprun.BuildRecord(ctx, spec, steprun.Build{DefaultID: placeholder, Keys: in.queue.Keys})
	if err != nil {
		return nil, err
	}
	switch job, err := wire.ParseJob(record); {
	case err != nil:
		return nil, err
	case id != placeholder, !job.Due.IsZero(), !job.Deadline.IsZero():
		return nil, errors.New("its job can have no ID, After, At or Deadline, since each tick has an id and a time of its own")
	case job.Sealed && job.Seal().Check(sealing.Value, job.Value) != nil:
		return nil, errors.New("its job is sealed, so its kind, tenant and arguments cannot be changed without its keys")
	case job.Chained, job.IsSignal():
		return nil, errors.New("its job can be neither a chain nor a signal; schedule a job that sends that")
	}
	record.Headers = slices.DeleteFunc(record.Headers, func(h kgo.RecordHeader) bool { return h.Key == wire.HeaderID })
	if string(record.Key) == placeholder {
		record.Key = nil
	}
	return record, nil
}

// DeleteSchedule ends a stored schedule. No tick after the call returns makes a job, and the jobs of earlier ticks go on.
// It also removes what is left of a schedule that the workers' code no longer has, once that is overdue.
// If there is neither, the error matches [ErrUnknownSchedule] or [ErrScheduleInCode].
// With [Config.StatusesOnly] it cannot tell, and deletes only a stored one.
func (in *Inspector) DeleteSchedule(ctx context.Context, name string) error {
	if in.queue.Config.StatusesOnly {
		return in.deleteStoredSchedule(ctx, strings.TrimSpace(name))
	}
	schedule, err := in.Schedule(ctx, name)
	switch {
	case err != nil:
		return err
	case !schedule.IsStored:
		return in.deleteScheduleInCode(ctx, schedule)
	}
	return in.deleteStoredSchedule(ctx, schedule.Name)
}

func (in *Inspector) deleteStoredSchedule(ctx context.Context, name string) error {
	if err := calendar.CheckName(name); err != nil {
		return err
	}
	place, err := in.placeOfSchedules(ctx)
	if err != nil {
		return err
	}
	partition := wait.SchedulePartition(name, place.spread)
	return in.queue.Waits.Write(ctx, in.queue.Names.Timers, partition, wait.ScheduleTombstones(name)...)
}

func (in *Inspector) deleteScheduleInCode(ctx context.Context, schedule Schedule) error {
	if schedule.State != ScheduleOverdue {
		remedy := "remove it from the code, and delete it once it has missed a tick"
		return admin.Remedy(ErrScheduleInCode, fmt.Sprintf("the schedule %.80q is in the workers' code", schedule.Name), remedy)
	}
	timers, tick := in.queue.Names.Timers, wait.TickKey(schedule.Name)
	_, partitions, err := kafkalog.Describe(ctx, in.queue.Client, timers)
	places := map[int32]bool{} // where it has belonged as partitions were added
	for fewer := 1; fewer <= partitions; fewer++ {
		places[partlog.PartitionOf(tick, fewer)] = true
	}
	for partition := range places {
		err = cmp.Or(err, in.queue.Waits.Write(ctx, timers, partition, &kgo.Record{Key: tick}, &kgo.Record{Key: wait.DescriptionKey(schedule.Name)}))
	}
	in.schedules.forget()
	return err
}

// schedulePlace is what a put must know of the timers' topic.
type schedulePlace struct {
	spread int
	inCode map[string]bool
	readAt time.Time
}

// schedulePlaces keeps one for a moment, so that each of many puts costs only its write.
// A clash that slips through meanwhile is found by its owner.
type schedulePlaces struct {
	turn *semaphore.Weighted
	last schedulePlace
}

const schedulePlaceLife = time.Second

func (p *schedulePlaces) forget() {
	_ = p.turn.Acquire(context.Background(), 1) // never fails
	defer p.turn.Release(1)
	p.last = schedulePlace{}
}

func (in *Inspector) placeOfSchedules(ctx context.Context) (place schedulePlace, err error) {
	if err := in.schedules.turn.Acquire(ctx, 1); err != nil {
		return place, err
	}
	defer in.schedules.turn.Release(1)
	if time.Since(in.schedules.last.readAt) < schedulePlaceLife {
		return in.schedules.last, nil
	}
	if place.inCode, err = in.schedulesInCode(ctx); err != nil {
		return place, err
	}
	if place.spread, err = in.queue.Orders.Spread(ctx, in.queue.Names.Timers); err == nil {
		place.readAt = time.Now()
		in.schedules.last = place
	}
	return place, err
}

// schedulesInCode also checks that the timers can be written. It returns none to a login that must not read the jobs among them.
func (in *Inspector) schedulesInCode(ctx context.Context) (names map[string]bool, err error) {
	if in.queue.Config.StatusesOnly {
		_, err := admin.CheckTopic(ctx, in.queue.Client, in.queue.Names.Timers, kmsg.ACLOperationWrite)
		return nil, err
	}
	if err := in.queue.Waits.CheckTimers(ctx, kmsg.ACLOperationWrite); err != nil {
		return nil, err
	}
	names = map[string]bool{}
	return names, in.queue.Waits.Timers(ctx, func(index *waitlog.Reader) error {
		inCode, err := index.Schedules(ctx)
		for _, s := range inCode {
			names[s.Name] = true
		}
		return err
	})
}
