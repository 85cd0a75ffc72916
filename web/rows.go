package web

import (
	"strings"
	"time"

	"github.com/shareq-go/shareq/inspect"
)

// row is a job in a list.
type row struct {
	inspect.JobStatus
	Args     string
	Note     string
	GateName string
	GateLink string

	TimeLabel string
	At        time.Time
}

func (r *request) rowOf(job inspect.JobStatus) row {
	shown := row{JobStatus: job, TimeLabel: "Enqueued", At: job.EnqueuedAt}
	if job.Message != nil {
		shown.Args = string(r.redactArgs(job.Kind, job.Message.Value, job.Message.Sealed() && job.Message.Value != nil))
	}
	shown.GateName, shown.GateLink = r.describeGate(job.Kind, job.Gate)
	shown.Message, shown.Result, shown.Steps, shown.Gate.Key = nil, nil, nil, "" // a template gets only what is redacted
	var last inspect.Attempt
	if len(job.Attempts) > 0 {
		last = job.Attempts[len(job.Attempts)-1]
	}
	switch {
	case job.State == inspect.JobRunning && last.Worker != "":
		shown.TimeLabel, shown.At, shown.Spent, shown.Note = "Started", last.StartedAt, last.Number, "On "+last.Worker
	case !job.Due.IsZero():
		shown.TimeLabel, shown.At = "Due", job.Due
	case job.State.Ended() && !job.UpdatedAt.IsZero():
		shown.TimeLabel, shown.At = "Ended", job.UpdatedAt
	}
	switch {
	case job.MayHaveEnded:
		shown.Note = "May have ended just before"
	case job.WaitsFor() != nil && (job.State == inspect.JobWaiting || job.State == inspect.JobScheduled):
		shown.Note = "Waits " + describeWait(*job.WaitsFor())
	case job.State == inspect.JobSucceeded && !last.EndedAt.IsZero():
		shown.Note = "Ran for " + duration(last.EndedAt.Sub(last.StartedAt))
	case job.State == inspect.JobSkipped, job.State == inspect.JobDead && job.Error == "":
		shown.Note = explainReason(job.Reason)
	case lastEvent(job).By != "" && lastEvent(job).State == job.State:
		shown.Note = "By " + lastEvent(job).By
	}
	if job.State == inspect.JobSucceeded {
		shown.Error = ""
	}
	return shown
}

func lastEvent(job inspect.JobStatus) (last inspect.JobEvent) {
	if len(job.Events) > 0 {
		last = job.Events[len(job.Events)-1]
	}
	return last
}

// describeGate returns "" for no gate.
func (r *request) describeGate(kind string, g inspect.JobGate) (name, link string) {
	switch g.Type {
	case "":
		return "", ""
	case "turn":
		return "its tenant's turn", r.Queue.Link("tenants")
	case "batch":
		return "batch " + g.Key, r.Queue.Link("batches", "id", g.Key)
	}
	name = strings.TrimSpace(g.Type + " " + g.Rule)
	key := r.redactGateKey(r.Queue, kind, g.Key)
	if key != "" {
		name += ", key " + key
	}
	return name, gateLink(r.Queue, "all", g.Rule, g.Key, key)
}
