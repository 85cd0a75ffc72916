package inspect

import (
	"context"
	"slices"

	"github.com/shareq-go/shareq/inspect/internal/doctor"
)

// Severity ranks a [Finding].
type Severity string

// The severities.
const (
	SeverityOK      Severity = "ok"
	SeverityWarning Severity = "warning" // could lose or stall jobs, or could not be checked
	SeverityFault   Severity = "fault"   // stops a worker from starting, or loses or stalls jobs
)

// Finding is the result of one check.
type Finding struct {
	Severity Severity
	Subject  string // such as "cluster", "topic mail", "group mail" or [SubjectJobs]
	Harm     string // in a few words, such as "Jobs are failing"; "" if the severity is OK
	Detail   string
	Remedy   string

	// Jobs, if not nil, selects the jobs that the finding is about.
	Jobs *Filter

	// Fix, if not nil, carries the remedy out.
	Fix func(context.Context) error
}

// SubjectJobs is the subject of the findings of [Inspector.Health].
const SubjectJobs = "jobs"

// Diagnose runs the checks that a worker runs at its start, with this login's ACLs, and looks for settings
// and states that lose or stall jobs. It ends with the findings of [Inspector.Health]. Each subject
// with nothing to report has one finding of [SeverityOK]. If a partition may be blocked,
// it watches that for a few seconds. It fails only when ctx ends.
func (in *Inspector) Diagnose(ctx context.Context) ([]Finding, error) {
	findings := convertAll(doctor.Examine(ctx, in.queue, in.jobs), findingOf)
	hasFault := slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == SeverityFault })
	if len(findings) == 1 { // the cluster cannot be used
		return findings, ctx.Err()
	}
	switch health, err := in.Health(ctx); {
	case err != nil && hasFault: // which is most likely the cause
	case err != nil:
		findings = append(findings, findingOf(doctor.Failure(SubjectJobs, err)))
	case len(health.Findings) == 0 && health.Stats.DeadLetters < 0:
		findings = append(findings, Finding{Severity: SeverityOK, Subject: SubjectJobs, Detail: "nothing holds them up; this login cannot tell whether some have died"})
	case len(health.Findings) == 0:
		findings = append(findings, Finding{Severity: SeverityOK, Subject: SubjectJobs, Detail: "nothing holds them up, and few fail or none"})
	default:
		findings = append(findings, health.Findings...)
	}
	return findings, ctx.Err()
}

func findingOf(f doctor.Finding) Finding {
	finding := Finding{Severity: Severity(f.Severity), Subject: f.Subject, Harm: f.Harm, Detail: f.Detail, Remedy: f.Remedy, Fix: f.Fix}
	switch {
	case f.JobID != "":
		finding.Jobs = &Filter{IDs: []string{f.JobID}}
	case f.Batch != "":
		finding.Jobs = &Filter{Batch: f.Batch}
	case f.State != "":
		finding.Jobs = &Filter{States: []JobState{JobState(f.State)}}
	}
	return finding
}
