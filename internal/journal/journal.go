// Package journal is what a job with steps remembers: each step by name, with its result. A journal is a
// plain value that travels with its job, as JSON. It is not safe for concurrent use.
package journal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/shareq-go/shareq/internal/sealing"
)

// The limits of one job.
const (
	MaxSteps     = 1000
	MaxBytes     = 4 << 20 // about its JSON, without the children that have yet to be started
	MaxChildren  = 10_000  // of one call
	MaxCallBytes = 4 << 20 // the records of one call's children

	usualSteps = 4

	// These stand for the JSON around a step's or a child's texts.
	stepOverhead, childOverhead = 200, 40
)

// Type is a sort of step.
type Type string

// The types. All but the first are waits.
const (
	Do     Type = "do"
	Sleep  Type = "sleep"
	Signal Type = "signal"
	Call   Type = "call"
)

// State is how far a step or a child has come.
type State string

// The states of a step.
const (
	Waiting   State = "waiting"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	TimedOut  State = "timed_out"
)

// The ends that only a child has. One that has not ended is Waiting.
const (
	Dead      State = "dead"
	Cancelled State = "cancelled"
	Skipped   State = "skipped"
)

// Journal is the steps of one job, of which one at most is waiting.
type Journal struct {
	// Origin stands for the job in its steps' keys. A replay that resumes keeps it, though it is a new job.
	Origin string `json:"origin,omitempty"`
	Steps  []Step `json:"steps,omitempty"`

	// MayRepeat means that a fault may have met the job, so that a write about it may still be on its way long after its end.
	MayRepeat bool `json:"may_repeat,omitempty"`

	// Lost means that the steps were left out, since the job did not fit its topic.
	Lost bool `json:"lost,omitempty"`

	// These are set once the job's end is decided, for the worker that has to finish it after a crash.
	EndedAt time.Time       `json:"ended_at,omitzero"`
	Result  json.RawMessage `json:"result,omitempty"`
}

// Step is one that has ended, or a wait that has begun.
type Step struct {
	Name      string    `json:"name"`
	Type      Type      `json:"type"`
	State     State     `json:"state"`
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at,omitzero"`

	// After is how many steps the journal had when this one began. It tells a step that
	// followed a failure from one that only ran beside it.
	After int `json:"after,omitempty"`

	Result json.RawMessage `json:"result,omitempty"`
	Error  string          `json:"error,omitempty"`

	Until    time.Time `json:"until,omitzero"` // the end of a sleep, or a signal's timeout
	Signal   string    `json:"signal,omitempty"`
	SignalID string    `json:"signal_id,omitempty"` // of the one that it has taken
	Children []Child   `json:"children,omitempty"`

	// SignalSeal is set if the result is the value of a sealed signal. Any other result or error is sealed if the job is.
	SignalSeal *sealing.Subject `json:"signal_seal,omitempty"`

	// Refused means that it has failed since its result could not be kept. That is no outcome for the handler to act on.
	Refused bool `json:"refused,omitempty"`

	// Abridged means that a status has left out its result, or some of its children.
	Abridged bool `json:"abridged,omitempty"`
}

// Child is a job that a call waits for.
type Child struct {
	ID     string          `json:"id"`
	State  State           `json:"state"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  string          `json:"error,omitempty"`

	// Seal is set if the child is sealed, and so are its result and its error.
	Seal *sealing.Subject `json:"seal,omitempty"`

	// Journal is what a child that did not succeed goes on with, if its parent is replayed. MustStartOver means that it cannot.
	Journal       string `json:"journal,omitempty"`
	MustStartOver bool   `json:"must_start_over,omitempty"`

	// Record is the job, as wire.AppendRecord writes it, until all children of the call have been started.
	Record []byte `json:"record,omitempty"`
}

// Parse reads what [Journal.String] writes. The empty text is an empty journal.
func Parse(text string) (*Journal, error) {
	j := new(Journal)
	if text == "" {
		return j, nil
	}
	if err := json.Unmarshal([]byte(text), j); err != nil {
		return &Journal{Lost: true}, fmt.Errorf("the job's steps cannot be read: the decoder returned a %T", err) // its text may quote a result
	}
	return j, nil
}

// WithMayRepeat returns a journal's text with [Journal.MayRepeat] set. One that is damaged stays as it is.
func WithMayRepeat(text string) string {
	j, err := Parse(text)
	if err != nil {
		return text
	}
	j.MayRepeat = true
	return j.String()
}

func (j *Journal) String() string { return string(encode(j)) }

// JSON returns the step as a record of its own has it.
func (s *Step) JSON() []byte { return encode(s) }

// JSON returns the child as the record of its end has it.
func (c *Child) JSON() []byte { return encode(c) }

func encode[T any](value *T) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // which could make a result six times as long
	_ = encoder.Encode(value)    // its results are JSON already, and its times are in range
	return bytes.TrimSpace(text.Bytes())
}

// Find returns the step with a name, or nil. The pointer holds until the journal next changes.
func (j *Journal) Find(name string) *Step {
	if i := slices.IndexFunc(j.Steps, func(s Step) bool { return s.Name == name }); i >= 0 {
		return &j.Steps[i]
	}
	return nil
}

// Pending returns the step that is waiting, or nil.
func (j *Journal) Pending() *Step {
	if i := slices.IndexFunc(j.Steps, func(s Step) bool { return s.State == Waiting }); i >= 0 {
		return &j.Steps[i]
	}
	return nil
}

// Put adds a step, or replaces the one with its name.
func (j *Journal) Put(step Step) {
	if old := j.Find(step.Name); old != nil {
		*old = step
		return
	}
	if j.Steps == nil {
		j.Steps = make([]Step, 0, usualSteps)
	}
	j.Steps = append(j.Steps, step)
}

// Bytes returns what counts against [MaxBytes].
func (j *Journal) Bytes() (bytes int) {
	for i := range j.Steps {
		bytes += j.Steps[i].Bytes()
	}
	return bytes
}

// Bytes returns what counts against [MaxBytes].
func (s *Step) Bytes() int {
	bytes := stepOverhead + len(s.Name) + len(s.Result) + len(s.Error) + len(s.Signal) + len(s.SignalID)
	for i := range s.Children {
		bytes += s.Children[i].Bytes()
	}
	return bytes
}

// Bytes returns what counts against [MaxBytes].
func (c *Child) Bytes() int {
	bytes := childOverhead + len(c.ID) + len(c.Result) + len(c.Error) + len(c.Journal)
	if c.Seal != nil {
		bytes += childOverhead + len(c.Seal.Kind) + len(c.Seal.Tenant)
	}
	return bytes
}

// Awaited returns how many children of a call have not ended.
func (s *Step) Awaited() (children int) {
	for i := range s.Children {
		if s.Children[i].State == Waiting {
			children++
		}
	}
	return children
}

// HasUnstarted reports whether a call's children may have yet to be started.
func (s *Step) HasUnstarted() bool {
	return slices.ContainsFunc(s.Children, func(c Child) bool { return c.Record != nil })
}

// NoteStarted drops the records of a call's children.
func (s *Step) NoteStarted() {
	s.Children = slices.Clone(s.Children) // the handler's goroutines may outlive it, and have them too
	for i := range s.Children {
		s.Children[i].Record = nil
	}
}
