package status

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	// MaxAttempts is how many of its last runs a job's history has.
	MaxAttempts = 25

	maxErrorBytes = 512
)

// History is a job's past, with that of the jobs which it replays. It travels with the job, so that each record is whole.
type History struct {
	Runs     int       `json:"runs"` // those that Attempts has dropped too
	Attempts []Attempt `json:"attempts,omitempty"`
	Events   []Event   `json:"events,omitempty"` // the last MaxAttempts

	// Untracked means that the job's task has no status, so that its runs are not noted.
	Untracked bool `json:"untracked,omitempty"`
}

// Event is a death, a replay, a purge or a cancellation.
type Event struct {
	State  State     `json:"state"`
	At     time.Time `json:"at"`
	By     string    `json:"by,omitempty"`
	Reason string    `json:"reason,omitempty"`
	Error  string    `json:"error,omitempty"`
	Spent  int       `json:"spent,omitempty"` // attempts, at a death
}

// Add notes an event. It changes no memory that a copy of the history shares.
func (h *History) Add(e Event) {
	e.At, e.Error = jsonTime(e.At), clip(e.Error)
	h.Events = append(slices.Clip(h.Events[max(len(h.Events)+1-MaxAttempts, 0):]), e)
}

// Attempt is one run.
type Attempt struct {
	Number    int       `json:"number"`
	Worker    string    `json:"worker"`
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	Outcome   string    `json:"outcome,omitempty"`
	Error     string    `json:"error,omitempty"`
}

// ParseHistory returns that of an untracked job for text that is none, which is no reason to stop a job.
func ParseHistory(text string) (h History) {
	if text == "" || json.Unmarshal([]byte(text), &h) != nil {
		return History{Untracked: true}
	}
	return h
}

func (h *History) String() string {
	data, _ := json.Marshal(h) // it always encodes
	return string(data)
}

// Start adds a run.
func (h *History) Start(number int, worker string, now time.Time) {
	h.Runs++
	h.Attempts = append(h.Attempts[max(len(h.Attempts)+1-MaxAttempts, 0):], Attempt{Number: number, Worker: worker, StartedAt: now.UTC()})
}

// End completes the run that Start added.
func (h *History) End(outcome, errorText string, now time.Time) {
	last := &h.Attempts[len(h.Attempts)-1]
	last.EndedAt, last.Outcome = now.UTC(), outcome
	last.Error = clip(errorText)
}

func clip(errorText string) string {
	if sealing.MayBeSealed(errorText) {
		return wire.ClipError(errorText)
	}
	return strings.ToValidUTF8(errorText[:min(len(errorText), maxErrorBytes)], "")
}

// jsonTime returns the zero time for a year that JSON does not have.
func jsonTime(t time.Time) time.Time {
	if t = t.UTC(); t.Year() < 0 || t.Year() > 9999 {
		return time.Time{}
	}
	return t
}
