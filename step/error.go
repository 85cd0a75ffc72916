package step

import (
	"errors"
	"fmt"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/journal"
)

// ErrTimeout means that no signal came in time. It is [shareq.Permanent], since every later run would get it too.
var ErrTimeout = shareq.Permanent(errors.New("step: no signal came in time"))

// Error is a step or a call that has failed for good. It is the same on every run of the job, and is
// [shareq.Permanent]. It has only the text of its cause, since that is all that a later run can know.
type Error struct {
	Step    string
	Message string

	// Children has those of a [Call] that did not succeed.
	Children []ChildError
}

// ChildError says why a child has no result.
type ChildError struct {
	Index   int // among the specs
	ID      string
	State   string // "dead", "cancelled" or "skipped"
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("step %q failed: %s", e.Step, e.Message) }

// Unwrap returns only what makes the error permanent.
func (e *Error) Unwrap() error { return errFailed }

var errFailed = shareq.Permanent(errors.New("a step has failed for good"))

func errorOf(s *journal.Step) *Error {
	e := &Error{Step: s.Name, Message: s.Error}
	for i, c := range s.Children {
		if c.State != journal.Succeeded && c.State != journal.Waiting {
			e.Children = append(e.Children, ChildError{Index: i, ID: c.ID, State: string(c.State), Message: c.Error})
		}
	}
	return e
}
