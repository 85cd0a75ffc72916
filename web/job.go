package web

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wire"
)

// jobPage is one job, with its payload redacted.
type jobPage struct {
	inspect.JobStatus
	Payload            Payload
	HasMessage         bool // if not, the payload has at most a result
	AreArgsSealed      bool
	Deadline           time.Time
	GateName, GateLink string
	StepEntries        []stepEntry

	queue *queue
}

func loadJob(ctx context.Context, r *request) (jobPage, error) {
	id, err := r.jobID()
	if err != nil {
		return jobPage{}, err
	}
	status, message, err := r.Queue.inspector.JobWithMessage(ctx, id)
	if err != nil {
		return jobPage{}, err
	}
	if r.Queue.HasTimers && (status.State == inspect.JobQueued || status.State == inspect.JobPaused) { // only its worker knows if it has started
		filter := inspect.Filter{IDs: []string{id}, States: []inspect.JobState{inspect.JobRunning}}
		if running, _, _ := r.Queue.inspector.Jobs(ctx, filter, inspect.Page{Limit: 1}); len(running) > 0 && running[0].Position == status.Position {
			status = running[0]
		}
	}
	job := jobPage{JobStatus: status, Payload: Payload{Kind: status.Kind, Result: status.Result}, queue: r.Queue}
	if message != nil {
		job.HasMessage, job.Deadline, job.Batch = true, message.Deadline, message.Batch.ID
		job.Payload.Key, job.Payload.Args = message.Key, message.Value
		if job.AreArgsSealed = message.Sealed(); job.AreArgsSealed {
			job.Payload.Args = nil
		}
		// shareq's own headers repeat what the page says in words, and hold the payloads of a chain's later links.
		job.Payload.Headers = slices.DeleteFunc(message.Headers, func(h kgo.RecordHeader) bool { return strings.HasPrefix(h.Key, wire.HeaderPrefix) })
	}
	if !status.Gate.Holding {
		job.GateName, job.GateLink = r.describeGate(status.Kind, status.Gate)
	}
	job.StepEntries, job.Steps = r.stepEntries(status), nil
	job.Payload, job.Result, job.Message = r.redact(r.Queue, job.Payload), nil, nil
	return job, nil
}

// Summary says in a sentence what has become of the job.
func (j jobPage) Summary() string {
	switch {
	case j.Cancelling && j.State == inspect.JobRunning:
		return "It was told to stop" + j.byWhom() + ", and is still running. It may yet succeed."
	case j.Cancelling && j.MayHaveEnded:
		return "It was told to stop" + j.byWhom() + ", but may have ended before that."
	case j.Cancelling:
		return "It was told to stop" + j.byWhom() + ". If it is running, it may yet succeed."
	case j.MayHaveEnded && j.State == inspect.JobCancelled:
		return "It was cancelled" + j.byWhom() + ", and will not run. Kafka does not tell whether it was among the last that had ended before."
	case j.MayHaveEnded:
		return "Kafka does not tell whether it has just ended, or is still " + string(j.State) + "."
	}
	if wait := j.Wait(); wait != nil && (j.State == inspect.JobWaiting || j.State == inspect.JobScheduled) {
		return "It waits " + describeWait(wait.Step) + "."
	}
	switch j.State {
	case inspect.JobQueued:
		return "It is waiting for a worker, or has just started."
	case inspect.JobScheduled:
		return "It is due " + fromNow(j.Due) + "."
	case inspect.JobRetrying:
		return "It has failed, and is tried again " + fromNow(j.Due) + "."
	case inspect.JobPaused:
		return "A pause holds it back. It runs once that is resumed."
	case inspect.JobWaiting:
		return j.explainWait()
	case inspect.JobRunning:
		return "A worker is running it."
	case inspect.JobSucceeded:
		return "It has run and succeeded."
	case inspect.JobCancelled:
		return "It was cancelled" + j.byWhom() + ", and will not run again."
	case inspect.JobPurged:
		return "It was dead, and was purged" + j.byWhom() + "."
	case inspect.JobReplayed:
		return "It was dead, and was replayed" + j.byWhom() + ". No topic says what became of the replay."
	case inspect.JobSkipped:
		return explainReason(j.Reason) + "."
	case inspect.JobDead:
		return j.explainDeath()
	}
	return explainUnknown(j.JobStatus)
}

// WhyUnopened returns "" if all of the job is shown.
func (j jobPage) WhyUnopened() string { return display.Unopened(j.Unopened) }

// Wait returns the step that the job waits in, or nil.
func (j jobPage) Wait() *stepEntry {
	if i := slices.IndexFunc(j.StepEntries, func(e stepEntry) bool { return e.State == "waiting" }); i >= 0 {
		return &j.StepEntries[i]
	}
	return nil
}

// SignalLink returns the address of the form for a signal, or "" if the job is not known to take one.
func (j jobPage) SignalLink() string {
	if len(j.StepEntries) == 0 || j.State.Ended() {
		return ""
	}
	return j.queue.Link("new-signal", "id", j.ID, "name", cmp.Or(j.Wait(), new(stepEntry)).Signal)
}

func (j jobPage) byWhom() string {
	last := lastEvent(j.JobStatus)
	switch {
	case last.At.IsZero(), last.State != j.State && !j.Cancelling:
		return ""
	case last.By == "":
		return " " + fromNow(last.At)
	}
	return " by " + last.By + " " + fromNow(last.At)
}

func (j jobPage) explainWait() string {
	switch j.Gate.Type {
	case "":
		return "It waits for an earlier link of its chain, for another job with its id, or for its transaction to commit."
	case "batch":
		return "It is a batch's callback, and waits for the members."
	}
	return "It waits for its turn at a gate."
}

func (j jobPage) explainDeath() string {
	if j.hasLetter() {
		return explainReason(j.Reason) + "."
	}
	return explainReason(j.Reason) + ". It cannot be replayed, since " + j.queue.inspector.DeadLetterTopic() + " has no dead letter of it."
}

func explainUnknown(job inspect.JobStatus) string {
	if !job.ExpiredAt.IsZero() {
		return "Its status expired " + fromNow(job.ExpiredAt) + ", so what became of it is no longer known."
	}
	return "No topic has this job. Either it has succeeded, which leaves a status only for a task declared with shareq.WithStatus; " +
		"or it ended so long ago that its status has expired; or it was never enqueued here, or is a later link of a chain that ended before it."
}

func (j jobPage) hasLetter() bool {
	names := topology.For(j.queue.Name, j.queue.Group)
	return !slices.Contains([]string{names.Status, names.Timers, names.Retry}, j.Position.Topic)
}

// jobAction is an action with the listing that it takes the job from.
type jobAction struct {
	*action
	State string
}

// Actions returns those that can change the job.
func (j jobPage) Actions() []jobAction {
	cancel, names := jobAction{action: cancelAction, State: allJobs.Name}, topology.For(j.queue.Name, j.queue.Group)
	isTimer := j.Position.Topic == names.Timers || (j.Position.Topic == names.Gates && j.Gate.Type == "")
	switch {
	case j.State == inspect.JobDead && j.hasLetter() && len(j.StepEntries) > 0:
		return []jobAction{{action: replayAction, State: "dead"}, {action: startOverAction, State: "dead"}, {action: purgeAction, State: "dead"}}
	case j.State == inspect.JobDead && j.hasLetter():
		return []jobAction{{action: replayAction, State: "dead"}, {action: purgeAction, State: "dead"}}
	case j.State.Ended() || j.Cancelling || !j.queue.HasTimers:
		return nil
	case isTimer && !j.Due.IsZero():
		return []jobAction{{action: runNowAction, State: string(j.State)}, cancel}
	}
	return []jobAction{cancel}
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
	shareq.ReasonBadCost:       "Its cost is negative, or more than its whole limit",
	shareq.ReasonBadSeal:       "Its sealed bytes were changed, or moved from another job",
	inspect.ReasonUnrecorded:   "A worker rejected it, and has the error in its log",
	"duplicate":                "It was skipped, as a duplicate of another job",
	"replaced":                 "It was skipped, since a newer job took its place",
	"resent":                   "It was skipped, since it had been sent before",
}
