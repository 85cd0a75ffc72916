// Package doctor examines a queue for the settings and the rare states that lose or stall jobs. It keeps no state.
package doctor

import (
	"context"
	"errors"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/status"
)

// Severity converts to an inspect.Severity.
type Severity string

// The severities.
const (
	OK      Severity = "ok"
	Warning Severity = "warning"
	Fault   Severity = "fault"
)

// Finding is as an inspect.Finding.
type Finding struct {
	Severity                      Severity
	Subject, Harm, Detail, Remedy string
	Fix                           func(context.Context) error

	// The jobs that it is about, if any.
	JobID, Batch string
	State        status.State
}

// The harms. Each is a label of a metric, so none has a name or a number in it.
const (
	harmUnusable  = "The queue cannot be used"
	harmUnchecked = "A check could not be made"
	harmNoStart   = "Workers may not start"
	harmLoss      = "Jobs can be lost"
	harmLost      = "Jobs were lost"
	harmRepeat    = "Jobs can run that should not"
	harmBlocked   = "Jobs are blocked"
	harmDelay     = "Jobs can be held up"
	harmKept      = "Data is kept for too long"
)

// report gathers the findings about one subject.
type report struct {
	subject  string
	findings []Finding
	failed   bool // a check could not go on
}

// add returns the finding, for its caller to complete.
func (r *report) add(severity Severity, harm, detail, remedy string) *Finding {
	r.findings = append(r.findings, Finding{Severity: severity, Subject: r.subject, Harm: harm, Detail: detail, Remedy: remedy})
	return &r.findings[len(r.findings)-1]
}

// fail reports an error as a fault, and whether there was one.
func (r *report) fail(err error) bool {
	if err != nil {
		r.findings, r.failed = append(r.findings, Failure(r.subject, err)), true
	}
	return err != nil
}

// Failure returns the fault that an error of a check stands for.
func Failure(subject string, err error) Finding {
	if known, ok := errors.AsType[*shareq.RemedyError](err); ok {
		return Finding{Severity: Fault, Subject: subject, Harm: harmUnusable, Detail: known.Problem, Remedy: known.Remedy}
	}
	return Finding{Severity: Fault, Subject: subject, Harm: harmUnchecked, Detail: err.Error(), Remedy: "run the check again; if it fails again, the brokers' logs say why"}
}
