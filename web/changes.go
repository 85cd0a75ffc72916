package web

import (
	"context"
	"errors"
	"log/slog"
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
	q.monitor.wakeIfOutdated()
}

// backTo returns the address of the list that the request came from, with its search.
func (r *request) backTo(s search, notice, pause string) string {
	return r.Queue.Link("jobs", append(s.pairs(), "state", r.param("state"), "done", notice, "pause", pause)...)
}

// pauseQuestion asks before a pause.
type pauseQuestion struct {
	Search     search
	Action, No string // addresses
}

func loadPauseQuestion(_ context.Context, r *request) (pauseQuestion, error) {
	s, err := r.search()
	if err == nil {
		_, err = s.match()
	}
	pairs := append(s.pairs(), "state", r.param("state"))
	if !s.IsSet() {
		pairs = append(pairs, "all", "jobs")
	}
	return pauseQuestion{Search: s, Action: r.Queue.Link("pause", pairs...), No: r.backTo(s, "", "")}, err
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
	return r.backTo(s, "paused", pauseID(match)), err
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
		r.Queue.resample(ctx)
		return r.backTo(search{}, "not-paused", r.param("pause")), nil
	}
	logged := pauses[i].Match
	logged.Header = map[string]string{}
	for name := range pauses[i].Match.Header {
		logged.Header[name] = "…"
	}
	r.logChange("resume", logged.String(), err)
	r.Queue.resample(ctx)
	return r.backTo(search{}, "resumed", r.param("pause")), err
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
		return r.Queue.Link("doctor", "done", "not-found"), nil
	}
	err = d.Problems[i].Fix(ctx)
	r.logChange("fix", d.Problems[i].Subject, err, slog.String("remedy", d.Problems[i].Remedy))
	return r.Queue.Link("doctor", "done", "fixed"), err
}
