package web

import (
	"context"
	"embed"
	"net/http"
)

type route struct {
	method string
	serve  func(*request)
}

// routes has every address, by its last segment. Only a POST changes anything.
var routes = map[string]route{
	"":           page("overview", "Overview", loadOverview),
	"find":       page("find", "Find a job", loadFind),
	"operation":  page("operation", "Action", loadOperation),
	"jobs":       page("jobs", "Jobs", inQueue(loadJobs)),
	"job":        page("job", "Job", inQueue(loadJob)),
	"workers":    page("workers", "Workers", inQueue(loadWorkers)),
	"schedules":  page("schedules", "Schedules", inQueue(loadSchedules)),
	"gates":      page("gates", "Gates", inQueue(loadGates)),
	"tenants":    page("tenants", "Tenants", inQueue(loadTenants)),
	"batches":    page("batches", "Batches", inQueue(loadBatches)),
	"doctor":     page("doctor", "Doctor", inQueue(loadDoctor)),
	"header":     page("header", "Health", inQueue(loadHeader)),
	"ask-pause":  page("ask-pause", "Pause", inQueue(loadPauseQuestion)),
	"new":        page("new", "New job", inQueue(loadNewJob)),
	"new-signal": page("new-signal", "Send a signal", inQueue(loadNewSignal)),

	"edit-weight":   page("edit-weight", "Set a weight", inQueue(loadWeightForm)),
	"edit-limit":    page("edit-limit", "Set a limit", inQueue(loadLimitForm)),
	"edit-schedule": page("edit-schedule", "Schedule", inQueue(loadScheduleForm)),

	"enqueue":      {http.MethodPost, enqueue},
	"signal":       {http.MethodPost, signal},
	"pause":        change(inQueue(pause)),
	"resume":       change(inQueue(resume)),
	"run-schedule": change(inQueue(runSchedule)),
	"fix":          change(inQueue(fix)),
	"prepare":      change(inQueue(prepareOperation)),
	"confirm":      change(confirmOperation),
	"stop":         change(stopOperation),

	"set-weight":      {http.MethodPost, setWeight},
	"set-limit":       {http.MethodPost, setLimit},
	"clear-limit":     change(inQueue(clearLimit)),
	"put-schedule":    {http.MethodPost, putSchedule},
	"delete-schedule": change(inQueue(deleteSchedule)),

	"style.css": asset,
	"live.js":   asset,
	"icon.svg":  asset,
}

//go:embed static
var static embed.FS

var asset = route{http.MethodGet, func(r *request) {
	r.w.Header().Set("Cache-Control", "private, max-age=300")
	http.ServeFileFS(r.w, r.http, static, "static/"+r.Route)
}}

// change is a route whose work returns the address to show next.
func change(work func(context.Context, *request) (next string, err error)) route {
	return route{http.MethodPost, func(r *request) {
		if next, err := r.once(work); err != nil {
			r.showError(err)
		} else {
			redirect(r.w, next)
		}
	}}
}

// inQueue gives work a request with the queue that its address names.
func inQueue[T any](work func(context.Context, *request) (T, error)) func(context.Context, *request) (T, error) {
	return func(ctx context.Context, r *request) (none T, err error) {
		if r.Queue, err = r.handler.findQueue(ctx, r.param("queue"), r.param("group")); err != nil {
			return none, err
		}
		return work(ctx, r)
	}
}
