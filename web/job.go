package web

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/wire"
)

// jobPage is one job, with its payload redacted.
type jobPage struct {
	inspect.JobStatus
	Payload    Payload
	HasMessage bool // if not, the payload has at most a result
	Deadline   time.Time
	Batch      string
	Spent      int // attempts, as far as a job that is not tracked shows them
}

func loadJob(ctx context.Context, r *request) (jobPage, error) {
	id, err := r.jobID()
	if err != nil {
		return jobPage{}, err
	}
	status, message, err := r.Queue.inspector.JobWithMessage(ctx, id)
	if err == nil && status.State == inspect.JobUnknown { // it may have moved between two topics during the look
		status, message, err = r.Queue.inspector.JobWithMessage(ctx, id)
	}
	if err != nil {
		return jobPage{}, err
	}
	job := jobPage{JobStatus: status, Payload: Payload{Kind: status.Kind, Result: status.Result}}
	if message != nil {
		job.HasMessage, job.Deadline, job.Batch, job.Spent = true, message.Deadline, message.Batch.ID, message.Attempt
		job.Payload.Key, job.Payload.Args = message.Key, message.Value
		// shareq's own headers repeat what the page says in words, and hold the payloads of a chain's later links.
		job.Payload.Headers = slices.DeleteFunc(message.Headers, func(h kgo.RecordHeader) bool { return strings.HasPrefix(h.Key, wire.HeaderPrefix) })
	}
	job.Payload, job.Result = r.redact(job.Payload), nil
	return job, nil
}

// Summary says in a sentence what has become of the job.
func (j jobPage) Summary() string {
	switch j.State {
	case inspect.JobQueued:
		if j.MayHaveEnded {
			return "It is waiting for a worker, is running, or has just ended."
		}
		return "It is waiting for a worker, or has just started."
	case inspect.JobScheduled:
		return "It is due " + fromNow(j.Due) + "."
	case inspect.JobRetrying:
		return "It has failed, and is tried again " + fromNow(j.Due) + "."
	case inspect.JobPaused:
		return "A pause holds it back. It runs once that is resumed."
	case inspect.JobWaiting:
		return "It waits for its turn: at a gate, after an earlier job of its chain, for its batch, or for its transaction to commit."
	case inspect.JobRunning:
		return "A worker is running it."
	case inspect.JobSucceeded:
		return "It has run and succeeded."
	case inspect.JobCancelled:
		return "It was cancelled, and will not run again."
	case inspect.JobDead, inspect.JobSkipped:
		return explainReason(j.Reason) + "."
	}
	return "No topic has this job. It may have succeeded: that leaves a trace only for a task declared with shareq.WithStatus. Check the id and the queue too."
}

// jobAction is an action with the listing that it takes the job from.
type jobAction struct {
	*action
	State string
}

// Actions returns those that fit the job's state.
func (j jobPage) Actions(q *queue) []jobAction {
	switch {
	case j.State == inspect.JobDead:
		return []jobAction{{replayAction, "dead"}, {purgeAction, "dead"}}
	case j.State.Ended() || !q.HasTimers:
		return nil
	case j.State == inspect.JobScheduled || j.State == inspect.JobRetrying:
		return []jobAction{{runNowAction, string(j.State)}, {cancelAction, "queued"}}
	}
	return []jobAction{{cancelAction, "queued"}}
}

func explainReason(reason shareq.Reason) string {
	if text, ok := reasonTexts[reason]; ok {
		return text
	}
	return "It ended for the reason “" + string(reason) + "”"
}

var reasonTexts = map[shareq.Reason]string{
	shareq.ReasonPermanent:     "Its handler returned an error that another try would not mend",
	shareq.ReasonExhausted:     "It failed on every attempt that it had",
	shareq.ReasonUndecodable:   "Its arguments are not what its task takes",
	shareq.ReasonMalformed:     "Its record cannot be read, or is past a limit",
	shareq.ReasonExpired:       "Its deadline came before it could run",
	shareq.ReasonCrashed:       "Its worker died or lost touch with Kafka each time, even when it ran alone",
	shareq.ReasonDeliveryLimit: "Kafka had delivered it as often as it may",
	shareq.ReasonWaitTooLong:   "It was due later than a worker without timers can wait",
	shareq.ReasonBadKey:        "A rule could not make a key for it",
	inspect.ReasonUnrecorded:   "A worker rejected it, and has the error in its log",
	"duplicate":                "It was skipped, as a duplicate of another job",
	"replaced":                 "It was skipped, since a newer job took its place",
	"resent":                   "It was skipped, since it had been sent before",
}
