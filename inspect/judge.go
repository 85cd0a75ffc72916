package inspect

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/display"
)

// judge returns all that is amiss, faults first.
func (s *signs) judge(now time.Time) []Finding {
	findings := slices.Concat(s.judgePauses(now), s.judgeWaiting(now), s.judgeGates(now), s.judgeFailures())
	for i := range findings {
		findings[i].Subject = SubjectJobs
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return strings.Compare(string(a.Severity), string(b.Severity)) }) // "fault" sorts first
	return findings
}

func inState(state JobState) *Filter { return &Filter{States: []JobState{state}} }

// jobsIn words the number of jobs in a state.
func (s *signs) jobsIn(state JobState) string {
	if s.Approximate && state != JobRetrying {
		return "about " + display.Count(s.Jobs[state], "job")
	}
	return display.Count(s.Jobs[state], "job")
}

func rounded(d time.Duration) time.Duration { return d.Round(time.Second) }

// judgePauses names no header's value, which may be private.
func (s *signs) judgePauses(now time.Time) []Finding {
	if len(s.pauses) == 0 {
		return nil
	}
	f := Finding{Severity: SeverityWarning, Harm: "Partly paused", Jobs: inState(JobPaused), Remedy: "resume them; `shareq pause --list` shows each pause"}
	oldest := s.pauses[len(s.pauses)-1]
	f.Detail = fmt.Sprintf("some jobs have been paused for %v, with %s held back so far", rounded(now.Sub(oldest.Since)), s.jobsIn(JobPaused))
	if i := slices.IndexFunc(s.pauses, func(p Pause) bool { return p.Match.All }); i >= 0 {
		f.Harm, f.Remedy = "Paused", "resume the queue, for example with `shareq resume`"
		f.Detail = fmt.Sprintf("all jobs have been paused for %v, with %s held back so far", rounded(now.Sub(s.pauses[i].Since)), s.jobsIn(JobPaused))
	}
	if used := s.Stats.RetentionUsed; used >= retentionAlarm {
		f.Severity, f.Harm, f.Remedy = SeverityFault, "Paused too long", "keep a worker running, resume the queue, or raise its retention"
		f.Detail += fmt.Sprintf("; the oldest has used %.0f%% of the time that Kafka keeps it", 100*used)
	}
	return []Finding{f}
}

// judgeWaiting is about the jobs that could run.
func (s *signs) judgeWaiting(now time.Time) []Finding {
	f := Finding{Severity: SeverityWarning, Jobs: inState(JobQueued)}
	slots, newestRun := s.heldSlots()
	switch waited := rounded(s.Stats.OldestAge); {
	case s.Jobs[JobQueued] < 0:
		f.Harm, f.Detail, f.Jobs = "Backlog unknown", admin.ErrBacklogUnknown.Error(), nil
		f.Remedy = "if that lasts, look at the brokers that lead __share_group_state"
	case s.Stats.Paused:
		return nil
	case s.Stats.Workers == 0 && s.Jobs[JobQueued] > 0:
		f.Harm, f.Detail, f.Remedy = "No workers", "no worker is in the group, with "+s.jobsIn(JobQueued)+" queued", "start a worker"
		if s.isLate() {
			f.Severity, f.Detail = SeverityFault, fmt.Sprintf("%s for up to %v", f.Detail, waited)
		}
	case s.Stats.Workers == 0 && s.Jobs[JobWaiting] > 0:
		f.Harm, f.Detail, f.Remedy = "No workers", "no worker is in the group, with "+s.jobsIn(JobWaiting)+" at gates", "start a worker"
		f.Jobs = inState(JobWaiting)
	case !s.isLate(), s.areAllQueuedRunning():
		return nil
	case slots > 0 && now.Sub(newestRun) > stuckAfter:
		f.Harm, f.Jobs = "All slots are held", inState(JobRunning)
		f.Detail = fmt.Sprintf("every slot, %d in all, is held by a job that has run for %v or more, with %s queued",
			slots, rounded(now.Sub(newestRun)), s.jobsIn(JobQueued))
		f.Remedy = "cancel the jobs that hang, and give their handlers a timeout; if they are only long, add workers"
	case s.workers.Silent > 0:
		f.Harm, f.Detail = "Workers do not answer", fmt.Sprintf("%d of the workers gave no answer, and the oldest job has waited %v", s.workers.Silent, waited)
		f.Remedy = "look at their logs; one that has died leaves the group within a minute"
	default:
		f.Harm, f.Detail = "Behind", fmt.Sprintf("the oldest of %s has been queued or running for %v", s.jobsIn(JobQueued), waited)
		f.Remedy = "add workers if all slots are busy; otherwise a worker's log says why it starts none"
	}
	return []Finding{f}
}

// areAllQueuedRunning reports whether the backlog has only jobs that run without a lease.
func (s *signs) areAllQueuedRunning() bool {
	running := int64(0)
	for _, w := range s.workers.Answered {
		running += int64(w.Running)
	}
	return s.workers.Silent == 0 && running-s.Stats.Leases >= s.Jobs[JobQueued]
}

// heldSlots returns the workers' slots and when the last was taken, or 0 if one may be free.
func (s *signs) heldSlots() (slots int, newestRun time.Time) {
	for _, w := range s.workers.Answered {
		if w.Running < w.Slots || len(w.Jobs) < w.Running || s.workers.Silent > 0 {
			return 0, newestRun
		}
		slots += w.Slots
		for _, job := range w.Jobs {
			if job.StartedAt.After(newestRun) {
				newestRun = job.StartedAt
			}
		}
	}
	return slots, newestRun
}

// judgeGates names no key, which may be private.
func (s *signs) judgeGates(now time.Time) (findings []Finding) {
	for _, g := range s.blockedGates {
		gate := "a key of the ordered queue"
		if g.Rule != "" {
			gate = fmt.Sprintf("a gate of the rule %q", g.Rule)
		}
		holder := fmt.Sprintf("job %q", g.Holders[0])
		if g.holderState != "" {
			holder += ", which is " + string(g.holderState)
		}
		findings = append(findings, Finding{
			Severity: SeverityWarning, Harm: "A gate is blocked", Jobs: &Filter{Rule: g.Rule, Key: g.Key},
			Detail: fmt.Sprintf("%s has been held for %v, with %s waiting; its first holder is %s",
				gate, rounded(now.Sub(g.HeldSince)), display.Count(int64(g.Waiting), "job"), holder),
			Remedy: "let the holders end, or cancel those that hang",
		})
	}
	return findings
}

func (s *signs) judgeFailures() (findings []Finding) {
	hadTheirTurn := max(s.arrivals-max(s.Jobs[JobQueued], 0)-s.Jobs[JobWaiting]-s.Jobs[JobPaused], 0)
	if s.Jobs[JobRetrying]*failingShare > hadTheirTurn {
		findings = append(findings, Finding{
			Severity: SeverityWarning, Harm: "Jobs are failing", Jobs: inState(JobRetrying),
			Detail: s.jobsIn(JobRetrying) + " failed and will be tried again",
			Remedy: "fix the cause of their errors before their attempts run out",
		})
	}
	if s.Stats.RecentDeaths > 0 {
		findings = append(findings, Finding{
			Severity: SeverityWarning, Harm: "Jobs have died", Jobs: inState(JobDead),
			Detail: fmt.Sprintf("%s failed for good in the last %.0f minutes", display.Count(s.Stats.RecentDeaths, "job"), recently.Minutes()),
			Remedy: "fix the cause, and then replay them; or purge them",
		})
	}
	return findings
}
