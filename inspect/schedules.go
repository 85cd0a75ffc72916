package inspect

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/steprun"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
	"github.com/shareq-go/shareq/internal/wire"
)

// overdueAfter is longer than a change of owner takes.
const overdueAfter = time.Minute

// ErrUnknownSchedule means that no schedule of that name is stored, and no worker has run one.
var ErrUnknownSchedule = errors.New("there is no such schedule")

// ScheduleState says whether a schedule keeps its time.
type ScheduleState string

// The states of a schedule.
const (
	ScheduleOnTime  ScheduleState = "on_time"
	ScheduleOverdue ScheduleState = "overdue" // no worker runs, the queue is paused, or its owner no longer has it
	ScheduleAhead   ScheduleState = "ahead"   // its last tick is in the future, so a clock is or was wrong
	ScheduleClash   ScheduleState = "clash"   // it is stored, and does not tick since one in the workers' code has its name
)

// Schedule is a periodic job: one in the workers' code as they have last recorded it, or one that is stored.
type Schedule struct {
	Name  string
	State ScheduleState
	Last  time.Time // the last tick that was enqueued; zero before the first
	Next  time.Time // zero until a worker has stored it

	// Kind and Value are empty until a worker has stored the schedule's job, which each does at its start.
	Kind  string
	Value []byte

	// Sealed means that the job is. Unopened is why its Value still is.
	Sealed   bool
	Unopened error

	// The rest is set only for a schedule of [Inspector.PutSchedule].
	IsStored bool
	Expr     string // a cron expression, or "every" and an interval
	Zone     string
	Tenant   string
	Priority int
	Key      []byte
	Headers  []kgo.RecordHeader // the user's own
	PutBy    string             // as given to [WithUser]
	PutAt    time.Time
}

// Spec returns the schedule's job, to be put again with other times. One that is unopened stays sealed.
func (s *Schedule) Spec() shareq.Spec {
	opts := []shareq.EnqueueOption{shareq.Key(string(s.Key))}
	if s.Tenant != "" {
		opts = append(opts, shareq.Tenant(s.Tenant))
	}
	if s.Priority != 0 {
		opts = append(opts, shareq.Priority(s.Priority))
	}
	for _, h := range s.Headers {
		opts = append(opts, shareq.Header(h.Key, string(h.Value)))
	}
	spec := shareq.NewTask[[]byte](s.Kind).Spec(s.Value, opts...)
	if s.Unopened != nil {
		return steprun.KeepSealed(spec).(shareq.Spec)
	}
	return spec
}

// Schedules returns the periodic jobs by name, with or without workers. One that
// was removed from the workers' code stays, as overdue, until [Inspector.DeleteSchedule].
func (in *Inspector) Schedules(ctx context.Context) ([]Schedule, error) {
	return in.readSchedules(ctx, "")
}

// readSchedules returns only the one with a name, unless that is empty.
func (in *Inspector) readSchedules(ctx context.Context, name string) ([]Schedule, error) {
	if err := in.queue.Waits.CheckTimers(ctx); err != nil {
		return nil, err
	}
	var inCode []wait.Schedule
	var stored []waitlog.Stored
	err := in.queue.Waits.Timers(ctx, func(index *waitlog.Reader) (err error) {
		if inCode, err = index.Schedules(ctx); err == nil {
			stored, err = index.StoredSchedules(ctx, name)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	byName := map[string]Schedule{}
	for _, s := range inCode {
		if name == "" || s.Name == name {
			byName[s.Name] = scheduleInCode(s)
		}
	}
	for _, s := range stored {
		schedule := storedSchedule(s)
		if other, isInCode := byName[s.Name]; isInCode && other.State != ScheduleOverdue {
			schedule.State, schedule.Next = ScheduleClash, time.Time{}
		}
		byName[s.Name] = schedule
	}
	all := slices.SortedFunc(maps.Values(byName), func(a, b Schedule) int { return strings.Compare(a.Name, b.Name) })
	for i := range all {
		all[i].open(ctx, in.queue.Keys)
	}
	return all, nil
}

func (s *Schedule) open(ctx context.Context, keys *sealing.Keyring) {
	if !s.Sealed {
		return
	}
	job := sealing.Job{Keys: keys, Seal: &sealing.Subject{Kind: s.Kind, Tenant: s.Tenant}}
	var value []byte
	if value, s.Unopened = job.OpenValue(ctx, s.Value); s.Unopened == nil {
		s.Value = value
	}
}

func scheduleInCode(s wait.Schedule) Schedule {
	schedule := Schedule{Name: s.Name, State: scheduleState(s.Last, s.Next), Last: s.Last, Next: s.Next}
	if s.Record != nil {
		if job, err := wire.ParseCopy(s.Record); err == nil {
			schedule.Kind, schedule.Value, schedule.Sealed = job.Kind, job.Value, job.Sealed
		}
	}
	return schedule
}

func storedSchedule(s waitlog.Stored) Schedule {
	schedule := Schedule{
		Name: s.Name, State: scheduleState(s.Last, s.Next), Last: s.Last, Next: s.Next,
		IsStored: true, Expr: s.Expr, Zone: s.Zone, PutBy: s.By, PutAt: s.At,
	}
	if s.Job == nil {
		return schedule
	}
	job, _ := wire.ParseJob(s.Job) // it was checked when it was put
	schedule.Kind, schedule.Value, schedule.Key = job.Kind, job.Value, job.Key
	schedule.Tenant, schedule.Priority, schedule.Sealed = job.Tenant(), int(job.Priority), job.Sealed
	for _, h := range job.Headers {
		if !strings.HasPrefix(h.Key, wire.HeaderPrefix) {
			schedule.Headers = append(schedule.Headers, h)
		}
	}
	return schedule
}

func scheduleState(last, next time.Time) ScheduleState {
	switch {
	case wait.IsAhead(last, time.Now()):
		return ScheduleAhead
	case next.IsZero(), time.Since(next) > overdueAfter:
		return ScheduleOverdue
	}
	return ScheduleOnTime
}

// Schedule returns the one with a name. If there is none, the error matches [ErrUnknownSchedule].
func (in *Inspector) Schedule(ctx context.Context, name string) (Schedule, error) {
	name = strings.TrimSpace(name)
	found, err := in.readSchedules(ctx, name)
	if err != nil {
		return Schedule{}, err
	}
	if name == "" || len(found) == 0 {
		return Schedule{}, fmt.Errorf("%w as %.80q; `shareq schedules` lists their names", ErrUnknownSchedule, name)
	}
	return found[0], nil
}

// RunScheduleNow enqueues one more job of a schedule, for this group alone, and returns
// its id: the name, "@run-" and random letters. The ticks stay as they are.
func (in *Inspector) RunScheduleNow(ctx context.Context, name string) (id string, err error) {
	schedule, err := in.Schedule(ctx, name)
	if err != nil {
		return "", err
	}
	if schedule.Kind == "" && !schedule.IsStored {
		return "", admin.Remedy(nil, fmt.Sprintf("no worker has stored the job of schedule %.80q", schedule.Name), "start a worker that has the schedule")
	}
	record, err := in.scheduledRecord(ctx, schedule.Spec())
	if err != nil {
		return "", err
	}
	if _, err := admin.CheckTopic(ctx, in.queue.Client, in.queue.Names.Retry, kmsg.ACLOperationWrite); err != nil {
		return "", err
	}

	id = schedule.Name + "@run-" + rand.Text()[:16] // as long as a tick's id, which the longest name has room for
	// An interruption must not leave it in doubt whether the job runs.
	if err := in.queue.Requeue(context.WithoutCancel(ctx), *wait.ScheduledJob(record, id, time.Now())); err != nil {
		return "", err
	}
	return id, nil
}
