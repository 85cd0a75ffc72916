package status

import (
	"encoding/json"
	"strings"
	"time"
)

const (
	// MaxAttempts is how many of its last runs a job's history has.
	MaxAttempts = 25

	maxErrorBytes = 512
)

// History is a tracked job's runs. It travels with the job, so that each record is whole.
type History struct {
	Runs     int       `json:"runs"` // those that Attempts has dropped too
	Attempts []Attempt `json:"attempts,omitempty"`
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

// ParseHistory returns an empty history for text that is none, which is no reason to stop a job.
func ParseHistory(text string) (h History) {
	if text == "" || json.Unmarshal([]byte(text), &h) != nil {
		return History{}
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
	last.Error = strings.ToValidUTF8(errorText[:min(len(errorText), maxErrorBytes)], "")
}
