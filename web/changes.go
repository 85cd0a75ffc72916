package web

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/shareq-go/shareq/inspect"
)

// resampleWait is how long a change waits for figures that show it. If they take longer, its page keeps asking.
const resampleWait = 2 * time.Second

func (q *queue) resample(ctx context.Context) {
	q.monitor.noteChange()
	ctx, cancel := context.WithCancel(ctx) // and no deadline, which would pass for the queue's trouble
	defer time.AfterFunc(resampleWait, cancel).Stop()
	defer cancel()
	q.takeSample(ctx)
}

// backTo returns the address of the list that the request came from.
func (r *request) backTo(notice string) string {
	return r.Queue.Link("jobs", "state", r.param("state"), "done", notice)
}

func pause(ctx context.Context, r *request) (string, error) {
	s, err := r.search()
	if err != nil {
		return "", err
	}
	if err := r.checkForChange(s); err != nil {
		return "", err
	}
	match, err := s.match()
	if err != nil {
		return "", err
	}
	err = r.Queue.inspector.Pause(ctx, match)
	r.logChange("pause", s.logged(), err)
	r.Queue.resample(ctx)
	return r.backTo("paused"), err
}

func resume(ctx context.Context, r *request) (string, error) {
	pauses, err := r.Queue.inspector.Pauses(ctx)
	if err != nil {
		return "", err
	}
	i := slices.IndexFunc(pauses, func(p inspect.Pause) bool { return pauseID(p.Match) == r.param("pause") })
	if i >= 0 {
		err = r.Queue.inspector.Resume(ctx, pauses[i].Match)
	}
	if i < 0 || errors.Is(err, inspect.ErrNotPaused) {
		return "", refuse(http.StatusConflict, "There is no such pause.", "Someone else may have resumed it.")
	}
	logged := pauses[i].Match
	logged.Header = map[string]string{}
	for name := range pauses[i].Match.Header {
		logged.Header[name] = "…"
	}
	r.logChange("resume", logged.String(), err)
	r.Queue.resample(ctx)
	return r.backTo("resumed"), err
}

func runSchedule(ctx context.Context, r *request) (string, error) {
	name := r.http.Form.Get("name")
	id, err := r.Queue.inspector.RunScheduleNow(ctx, name)
	r.logChange("run-schedule", name, err, slog.String("job", id))
	return r.Queue.Link("job", "id", id, "done", "enqueued"), err
}

func fix(ctx context.Context, r *request) (string, error) {
	d, err := loadDoctor(ctx, r)
	if err != nil {
		return "", err
	}
	i := slices.IndexFunc(d.Problems, func(f finding) bool { return f.Fix != nil && f.Key() == r.param("finding") })
	if i < 0 {
		return "", refuse(http.StatusConflict, "The doctor no longer finds that, so nothing was changed.", "Look at the Doctor page again.")
	}
	err = d.Problems[i].Fix(ctx)
	r.logChange("fix", d.Problems[i].Subject, err, slog.String("remedy", d.Problems[i].Remedy))
	return r.Queue.Link("doctor", "done", "fixed"), err
}
