package web

import (
	"slices"
	"time"

	"github.com/shareq-go/shareq/inspect"
)

// shownChildren is how many of one call's children a page lists.
const shownChildren = 100

// stepEntry is one entry of the timeline of a job's steps, with its results redacted.
type stepEntry struct {
	inspect.Step
	Tone     tone
	Words    string // what became of it
	Unlisted int    // children
}

var toneOfStep = map[string]tone{"succeeded": toneGood, "failed": toneBad, "timed_out": toneWarning, "waiting": toneBusy}

func (r *request) stepEntries(job inspect.JobStatus) (entries []stepEntry) {
	for _, step := range job.Steps {
		e := stepEntry{Step: step, Tone: toneOfStep[step.State], Words: wordsFor(step), Unlisted: max(len(step.Children)-shownChildren, 0)}
		e.Result = r.redact(r.Queue, Payload{Kind: job.Kind, Step: step.Name, Result: step.Result}).Result
		hasSucceeded := func(c inspect.Child) bool { return c.State == inspect.JobSucceeded }
		others := slices.DeleteFunc(slices.Clone(step.Children), hasSucceeded)
		succeeded := slices.DeleteFunc(slices.Clone(step.Children), func(c inspect.Child) bool { return !hasSucceeded(c) })
		e.Children = append(others, succeeded...)[:len(step.Children)-e.Unlisted]
		if r.handler.cfg.Redact != nil { // a call does not keep its children's kinds, so the hook could not tell what to hide
			for i := range e.Children {
				e.Children[i].Result = nil
			}
		}
		entries = append(entries, e)
	}
	return entries
}

func wordsFor(step inspect.Step) string {
	took := duration(step.EndedAt.Sub(step.StartedAt))
	switch {
	case step.State == "waiting":
		return "waits " + describeWait(step)
	case step.State == "unfinished":
		return "was left unfinished"
	case step.State == "timed_out":
		return "got no signal “" + step.Signal + "” in " + duration(step.Until.Sub(step.StartedAt))
	case step.State == "succeeded" && step.Type == "signal":
		return "took the signal “" + step.Signal + "” after " + took
	case step.Type == "sleep":
		return "slept for " + took
	}
	return step.State + " after " + took
}

// describeWait completes "It waits".
func describeWait(step inspect.Step) string {
	switch step.Type {
	case "signal":
		if step.Until.After(time.Now()) {
			return "for the signal “" + step.Signal + "”, and times out " + fromNow(step.Until)
		}
		return "for the signal “" + step.Signal + "”, and times out once workers have read all that was sent in time"
	case "call":
		return "for its children"
	}
	return "for its sleep to end, " + fromNow(step.Until)
}
