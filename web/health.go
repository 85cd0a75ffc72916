package web

import (
	"fmt"
	"time"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
)

// rateWindow evens out the steps in which Kafka reports progress.
const rateWindow = 10 * time.Second

// tone is a class in the style sheet.
type tone string

const (
	toneGood    tone = "good"
	toneWarning tone = "warning"
	toneBad     tone = "bad"
	toneBusy    tone = "busy"
	toneNeutral tone = "neutral"
)

var toneOfSeverity = map[inspect.Severity]tone{inspect.SeverityFault: toneBad, inspect.SeverityWarning: toneWarning}

// queueState answers "is work flowing?". All its trouble comes from package inspect, so the doctor says the same.
type queueState struct {
	Tone   tone
	Word   string
	Detail string // "" if the findings say it all

	Findings []inspect.Finding // the faults, and all that is amiss with the jobs
	Warnings []inspect.Finding // the doctor's others

	Latest  *sample // nil before the first, and while the queue cannot be read
	samples []sample

	Outdated      bool // there is no sample yet, or none since the last change
	hasCheckFault bool
}

// judge needs the monitor's lock.
func (m *monitor) judge() queueState {
	s := queueState{samples: m.samples}
	for _, f := range m.checks {
		if f.Severity == inspect.SeverityFault {
			s.Findings, s.hasCheckFault = append(s.Findings, f), true
		} else {
			s.Warnings = append(s.Warnings, f)
		}
	}
	switch {
	case m.err != nil:
		p := problemOf(m.err)
		return queueState{Tone: toneBad, Word: "Cannot be read", Detail: p.Text + " " + p.Remedy, hasCheckFault: s.hasCheckFault}
	case len(m.samples) == 0:
		return queueState{Tone: toneNeutral, Word: "Reading…", Detail: "The first look at a large queue takes a while."}
	}
	s.Latest = &m.samples[len(m.samples)-1]
	s.Findings = append(s.Findings, s.Latest.Findings...)
	if len(s.Findings) == 0 {
		s.Tone, s.Word, s.Detail = describeFlow(m.samples)
	}
	switch {
	case !m.trying.IsZero() && time.Since(m.trying) > staleAfter:
		s.Tone, s.Word = toneWarning, "Out of date"
		s.Detail = fmt.Sprintf("Kafka has not answered for %s. These figures are from before that.", duration(time.Since(m.trying)))
	case len(s.Findings) > 0:
		s.Tone, s.Word = toneOfSeverity[s.Findings[0].Severity], s.Findings[0].Harm
	case len(s.Warnings) > 0:
		s.Tone, s.Word = toneWarning, "Has warnings"
	case m.checkedAt.IsZero():
		s.Tone, s.Word, s.Detail = toneNeutral, "Checking…", "The doctor has yet to look at the settings."
	}
	return s
}

// describeFlow is for a queue whose jobs have no finding.
func describeFlow(samples []sample) (_ tone, word, detail string) {
	now := samples[len(samples)-1]
	rate, _ := throughput(samples, rateWindow)
	switch {
	case now.Stats.Workers == 0:
		return toneNeutral, "No workers", "No job is ready to run, and a new one would wait for a worker."
	case now.Jobs[inspect.JobQueued] > 0 || now.Stats.Leases > 0 || rate > 0:
		return toneGood, "Flowing", "Work is flowing, and no job has waited a minute for a worker."
	case now.Jobs[inspect.JobWaiting] > 0:
		return toneBusy, "Waiting", "Nothing is running. The jobs at gates wait for their turn."
	}
	return toneGood, "Idle", "Idle: workers are ready, and no job is queued."
}

// throughput returns the records settled in a second over about the last window, and how long that was.
func throughput(samples []sample, window time.Duration) (perSecond float64, span time.Duration) {
	now := samples[len(samples)-1]
	from := now
	for i := len(samples) - 2; i >= 0 && now.Backlog() >= 0 && samples[i].Backlog() >= 0 && now.at.Sub(from.at) < window; i-- {
		from = samples[i]
	}
	if span = now.at.Sub(from.at); span == 0 {
		return 0, 0
	}
	return float64(max(0, now.settled-from.settled)) / span.Seconds(), span
}

// Count returns the jobs in a state as a page shows them, or "" if the sample does not say.
func (s *sample) Count(state inspect.JobState) string {
	jobs, isCounted := s.Jobs[state]
	switch {
	case !isCounted:
		return ""
	case s.Approximate && jobs > 0 && state != inspect.JobDead:
		return "≈" + display.Number(jobs)
	}
	return display.Number(jobs)
}
