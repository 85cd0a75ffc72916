package web

import (
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
)

// CauseLink returns the address of a finding's jobs, or else of the doctor's page.
func (r *request) CauseLink(q *queue, f inspect.Finding) string {
	switch jobs := f.Jobs; {
	case jobs == nil:
		return q.Link("doctor")
	case len(jobs.IDs) == 1:
		return q.Link("job", "id", jobs.IDs[0])
	case len(jobs.States) == 1:
		return q.Link("jobs", "state", string(jobs.States[0]))
	case jobs.Batch != "":
		return q.Link("batches", "id", jobs.Batch)
	}
	return gateLink(q, "all", f.Jobs.Rule, f.Jobs.Key, r.redactGateKey(q, "", f.Jobs.Key))
}

// gateLink returns the address of a gate's jobs. It leaves out a key that is redacted, and then leads to all the rule's.
func gateLink(q *queue, state, rule, key, redacted string) string {
	if redacted != key {
		key = ""
	}
	if rule == "" && key == "" {
		state = "waiting"
	}
	return q.Link("jobs", "state", state, "rule", rule, "key", key)
}

// healthText is a queue's health in sentences.
type healthText struct {
	queueState
	Lines      []healthLine
	DoctorLink string
}

type healthLine struct {
	Tone               tone
	Harm, Detail, Link string
}

// shownFindings is how many a page has room for, beside the doctor's own.
const shownFindings = 4

// HealthOf links each finding to its cause, and sums up those that there is no room for.
func (r *request) HealthOf(q *queue) healthText {
	h := healthText{queueState: q.State(), DoctorLink: q.Link("doctor")}
	rest := h.Warnings
	for i, f := range h.Findings {
		if i >= shownFindings && f.Subject != inspect.SubjectJobs {
			rest = append([]inspect.Finding{f}, rest...)
			continue
		}
		h.Lines = append(h.Lines, healthLine{Tone: toneOfSeverity[f.Severity], Harm: f.Harm, Detail: f.Detail, Link: r.CauseLink(q, f)})
	}
	if len(rest) > 0 {
		detail := "see what the doctor has found about " + rest[0].Subject
		if len(rest) > 1 {
			detail += ", and " + display.Count(len(rest)-1, "more finding")
		}
		h.Lines = append(h.Lines, healthLine{Tone: toneOfSeverity[rest[0].Severity], Harm: rest[0].Harm, Detail: detail, Link: h.DoctorLink})
	}
	return h
}
