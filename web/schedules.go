package web

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/calendar"
	"github.com/shareq-go/shareq/internal/display"
)

const shownSchedules = 200

type schedulesPage struct {
	Search    string // a part of a name, or a tenant
	Schedules []inspect.Schedule
	More      int
}

func loadSchedules(ctx context.Context, r *request) (schedulesPage, error) {
	p := schedulesPage{Search: r.param("search")}
	all, err := r.Queue.inspector.Schedules(ctx)
	all = slices.DeleteFunc(all, func(s inspect.Schedule) bool {
		return s.Tenant != p.Search && !strings.Contains(strings.ToLower(s.Name), strings.ToLower(p.Search))
	})
	p.More = max(len(all)-shownSchedules, 0)
	for _, s := range all[:len(all)-p.More] {
		s.Value, s.Key, s.Headers = r.redactArgs(s.Kind, s.Value, s.Unopened != nil), nil, nil
		p.Schedules = append(p.Schedules, s)
	}
	return p, err
}

// scheduleForm changes only the times of a schedule that exists, since its user may see the job redacted.
type scheduleForm struct {
	Name, When, Zone string
	Exists           bool
	newJob
}

func loadScheduleForm(ctx context.Context, r *request) (scheduleForm, error) {
	if r.param("name") == "" {
		return scheduleForm{newJob: newJob{Tenant: r.param("tenant")}}, nil
	}
	s, err := r.Queue.inspector.Schedule(ctx, r.param("name"))
	if err == nil && !s.IsStored {
		err = badInput("That schedule is in the workers' code, and changes with a deploy.")
	}
	return scheduleForm{Name: s.Name, When: s.Expr, Zone: s.Zone, Exists: true}, err
}

func putSchedule(r *request) {
	form := &scheduleForm{Name: r.param("name"), When: r.param("when"), Zone: r.param("zone"), Exists: r.param("exists") != "", newJob: typedJob(r)}
	submit(r, "edit-schedule", "Schedule", form, &form.formTrouble, form.put)
}

func (f *scheduleForm) put(ctx context.Context, r *request) (next string, err error) {
	if err := calendar.CheckName(f.Name); err != nil {
		return "", badField("name", "%s", sentence(err.Error()))
	}
	when, err := display.ParseSchedule(f.When, f.Zone)
	if err == nil {
		err = errors.Join(calendar.Of(when).Check(f.Name), calendar.Of(when).CheckZone())
	}
	if err != nil {
		return "", badField("when", "%s", sentence(err.Error()))
	}
	job, err := f.job(ctx, r)
	if err != nil {
		return "", err
	}
	err = r.Queue.inspector.PutSchedule(ctx, f.Name, when, job)
	r.logChange("put-schedule", f.Name, err)
	return r.Queue.Link("schedules", "search", f.Name, "done", "schedule-put"), err
}

// job refuses a new schedule that would replace another.
func (f *scheduleForm) job(ctx context.Context, r *request) (none shareq.Spec, err error) {
	existing, err := r.Queue.inspector.Schedule(ctx, f.Name)
	switch isNew := errors.Is(err, inspect.ErrUnknownSchedule); {
	case isNew && f.Exists:
		return none, badInput("That schedule has been deleted.")
	case isNew:
		args, options, err := f.parse()
		if err != nil {
			return none, err
		}
		return shareq.NewTask[[]byte](f.Kind).Spec(args, options...), nil
	case err == nil && !f.Exists:
		return none, badField("name", "There is a schedule of that name.")
	}
	return existing.Spec(), err
}

func deleteSchedule(ctx context.Context, r *request) (string, error) {
	err := r.Queue.inspector.DeleteSchedule(ctx, r.param("name"))
	r.logChange("delete-schedule", r.param("name"), err)
	return r.Queue.Link("schedules", "done", "schedule-deleted"), err
}
