package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"crypto/rand"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
	"github.com/shareq-go/shareq/internal/wire"
)

// overdueAfter is longer than a change of owner takes.
const overdueAfter = time.Minute

// ErrUnknownSchedule means that no worker has run a schedule of that name.
var ErrUnknownSchedule = errors.New("no worker has run such a schedule")

// ScheduleState says whether a schedule keeps its time.
type ScheduleState string

// The states of a schedule.
const (
	ScheduleOnTime  ScheduleState = "on_time"
	ScheduleOverdue ScheduleState = "overdue" // no worker runs, the queue is paused, or its owner no longer has it
	ScheduleAhead   ScheduleState = "ahead"   // its last tick is in the future, so a clock is or was wrong
)

// Schedule is a periodic job as its workers have last recorded it.
type Schedule struct {
	Name  string
	State ScheduleState
	Last  time.Time // the last tick that was enqueued; zero before the first
	Next  time.Time // zero until a worker has stored it

	// Kind and Value are empty until a worker has stored the schedule's job, which each does at its start.
	Kind  string
	Value []byte
}

// Schedules returns the periodic jobs by name, with or without workers. One that
// was removed from the workers stays, as overdue.
func (in *Inspector) Schedules(ctx context.Context) ([]Schedule, error) {
	if err := in.queue.Waits.CheckTimers(ctx); err != nil {
		return nil, err
	}
	var stored []wait.Schedule
	err := in.queue.Waits.Timers(ctx, func(index *waitlog.Reader) (err error) {
		stored, err = index.Schedules(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	var schedules []Schedule
	for _, s := range stored {
		schedule := Schedule{Name: s.Name, State: scheduleState(s), Last: s.Last, Next: s.Next}
		if s.Record != nil {
			if job, err := wire.ParseCopy(s.Record); err == nil {
				schedule.Kind, schedule.Value = job.Kind, job.Value
			}
		}
		schedules = append(schedules, schedule)
	}
	return schedules, nil
}

func scheduleState(s wait.Schedule) ScheduleState {
	switch {
	case wait.IsAhead(s.Last, time.Now()):
		return ScheduleAhead
	case s.Next.IsZero(), time.Since(s.Next) > overdueAfter:
		return ScheduleOverdue
	}
	return ScheduleOnTime
}

// RunScheduleNow enqueues one more job of a schedule, for this group alone, and returns
// its id: the name, "@run-" and random letters. The ticks stay as they are.
func (in *Inspector) RunScheduleNow(ctx context.Context, name string) (id string, err error) {
	schedules, err := in.Schedules(ctx)
	if err != nil {
		return "", err
	}
	name = strings.TrimSpace(name)
	i := slices.IndexFunc(schedules, func(s Schedule) bool { return s.Name == name })
	if i < 0 {
		return "", fmt.Errorf("%w as %.80q; `shareq schedules` lists their names", ErrUnknownSchedule, name)
	}
	if schedules[i].Kind == "" {
		return "", admin.Remedy(nil, fmt.Sprintf("no worker has stored the job of schedule %.80q", name), "start a worker that has the schedule")
	}
	if _, err := admin.CheckTopic(ctx, in.queue.Client, in.queue.Names.Retry, kmsg.ACLOperationWrite); err != nil {
		return "", err
	}

	id = name + "@run-" + rand.Text()[:16] // as long as a tick's id, which the longest name has room for
	now := time.Now()
	job := wire.Copy{Job: wire.Job{
		Key: []byte(id), Value: schedules[i].Value, Due: now, EnqueuedAt: now,
		Headers: []kgo.RecordHeader{{Key: wire.HeaderKind, Value: []byte(schedules[i].Kind)}, {Key: wire.HeaderID, Value: []byte(id)}},
	}}
	// An interruption must not leave it in doubt whether the job runs.
	if err := in.queue.Requeue(context.WithoutCancel(ctx), job); err != nil {
		return "", err
	}
	return id, nil
}
