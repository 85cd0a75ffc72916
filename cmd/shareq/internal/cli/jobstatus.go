package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
)

type statusJSON struct {
	ID           string          `json:"id"`
	Kind         string          `json:"kind"`
	State        string          `json:"state"`
	MayHaveEnded bool            `json:"may_have_ended,omitempty"`
	Tracked      bool            `json:"tracked"`
	EnqueuedAt   time.Time       `json:"enqueued_at,omitzero"`
	UpdatedAt    time.Time       `json:"updated_at,omitzero"`
	Due          time.Time       `json:"due,omitzero"`
	Reason       string          `json:"reason,omitempty"`
	Error        string          `json:"error,omitempty"`
	Done         int64           `json:"done,omitempty"`
	Total        int64           `json:"total,omitempty"`
	Result       json.RawMessage `json:"result,omitempty"`
	Attempts     []attemptJSON   `json:"attempts,omitempty"`

	Tenant     string      `json:"tenant,omitempty"`
	Batch      string      `json:"batch,omitempty"`
	Cancelling bool        `json:"cancelling,omitempty"`
	Gate       jobGateJSON `json:"gate,omitzero"`
	Events     []eventJSON `json:"events,omitempty"`
	ExpiredAt  time.Time   `json:"expired_at,omitzero"`
	Parent     string      `json:"parent,omitempty"`
	Steps      []stepJSON  `json:"steps,omitempty"`
	sealJSON
}

type jobGateJSON struct {
	Type    string `json:"type"`
	Rule    string `json:"rule"`
	Key     string `json:"key"`
	Holding bool   `json:"holding,omitempty"`
}

type eventJSON struct {
	State  inspect.JobState `json:"state"`
	At     time.Time        `json:"at"`
	By     string           `json:"by,omitempty"`
	Reason shareq.Reason    `json:"reason,omitempty"`
	Error  string           `json:"error,omitempty"`
	Spent  int              `json:"attempts,omitempty"`
}

type attemptJSON struct {
	Number    int       `json:"number"`
	Worker    string    `json:"worker"`
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	Outcome   string    `json:"outcome,omitempty"`
	Error     string    `json:"error,omitempty"`
}

func newStatusJSON(s inspect.JobStatus) statusJSON {
	status := statusJSON{
		ID: s.ID, Kind: s.Kind, State: string(s.State), MayHaveEnded: s.MayHaveEnded, Tracked: s.Tracked,
		EnqueuedAt: s.EnqueuedAt.UTC(), UpdatedAt: s.UpdatedAt.UTC(), Due: s.Due.UTC(), Reason: string(s.Reason), Error: s.Error,
		Done: s.Done, Total: s.Total, Result: s.Result,
		Tenant: s.Tenant, Batch: s.Batch, Parent: s.Parent, Cancelling: s.Cancelling, Gate: jobGateJSON(s.Gate), ExpiredAt: s.ExpiredAt.UTC(),
	}
	status.sealJSON = newSealJSON(s.Sealed, s.Unopened)
	for _, event := range s.Events {
		status.Events = append(status.Events, eventJSON(event))
	}
	for _, attempt := range s.Attempts {
		status.Attempts = append(status.Attempts, attemptJSON(attempt))
	}
	for _, step := range s.Steps {
		status.Steps = append(status.Steps, newStepJSON(step))
	}
	return status
}

// printStatus returns an error for a job of which there is no trace.
func (a *app) printStatus(s inspect.JobStatus) (err error) {
	if a.json {
		err = printJSON(&a.console, newStatusJSON(s))
	} else if s.State != inspect.JobUnknown {
		err = a.printStatusTable(s)
	}
	if err == nil && s.State == inspect.JobUnknown {
		return errors.New(explainUnknown(s))
	}
	return err
}

func explainUnknown(s inspect.JobStatus) string {
	if !s.ExpiredAt.IsZero() {
		return fmt.Sprintf("the status of job %q expired at %s", s.ID, formatMoment(s.ExpiredAt))
	}
	return fmt.Sprintf("no topic has a trace of job %q: it has succeeded without WithStatus, or ended long ago, or was never enqueued", s.ID)
}

func (a *app) printStatusTable(s inspect.JobStatus) error {
	t := a.table()
	optional := func(label, text string) {
		if text != "" && text != "-" {
			t.row(label, text)
		}
	}
	t.row("ID", s.ID)
	t.row("Kind", cmp.Or(s.Kind, "-"))
	t.row("State", formatState(s.State, s.Cancelling, s.MayHaveEnded))
	optional("Tenant", s.Tenant)
	optional("Batch", s.Batch)
	optional("Parent", s.Parent)
	optional("Waits for", describeWait(s.WaitsFor()))
	if g := s.Gate; g.Type != "" && !g.Holding {
		t.row("Gate", strings.TrimSpace(g.Type+" "+g.Rule)+", key "+strconv.Quote(g.Key))
	}
	optional("Enqueued", formatMoment(s.EnqueuedAt))
	optional("Updated", formatMoment(s.UpdatedAt))
	optional("Due", formatMoment(s.Due))
	optional("Progress", formatProgress(s.Done, s.Total))
	if s.Unopened != nil {
		t.row("Sealed", "its values are not shown: "+display.Unopened(s.Unopened))
	} else if s.Sealed {
		t.row("Sealed", "yes")
	}
	optional("Reason", string(s.Reason))
	optional("Error", display.Clip(s.Error, 200))
	optional("Result", display.Clip(string(s.Result), 200))
	for _, entry := range timeline(s) {
		t.row(entry.label, formatTime(entry.at)+entry.text)
	}
	if err := t.flush(); err != nil {
		return err
	}
	return a.printSteps(s.Steps)
}

type timelineEntry struct {
	at          time.Time
	label, text string
}

func timeline(s inspect.JobStatus) (entries []timelineEntry) {
	withError := func(text, errorText string) string {
		if errorText == "" {
			return text
		}
		return text + ": " + display.Clip(errorText, 80)
	}
	for _, attempt := range s.Attempts {
		text := " on " + attempt.Worker
		if !attempt.EndedAt.IsZero() {
			text += ", " + attempt.Outcome + " after " + attempt.EndedAt.Sub(attempt.StartedAt).Round(time.Millisecond).String()
		}
		entries = append(entries, timelineEntry{at: attempt.StartedAt, label: "Attempt " + strconv.Itoa(attempt.Number), text: withError(text, attempt.Error)})
	}
	labels := map[inspect.JobState]string{inspect.JobDead: "Died", inspect.JobReplayed: "Replayed", inspect.JobPurged: "Purged", inspect.JobCancelled: "Cancellation"}
	for _, event := range s.Events {
		entry := timelineEntry{at: event.At, label: cmp.Or(labels[event.State], string(event.State))}
		if event.By != "" {
			entry.text = " by " + event.By
		} else if event.State == inspect.JobDead {
			entry.text = withError(", "+string(event.Reason), event.Error)
		}
		entries = append(entries, entry)
	}
	slices.SortStableFunc(entries, func(a, b timelineEntry) int { return a.at.Compare(b.at) })
	return entries
}

func formatState(state inspect.JobState, cancelling, mayHaveEnded bool) string {
	text := string(state)
	if cancelling {
		text += ", being cancelled"
	}
	if mayHaveEnded {
		text += ", or ended"
	}
	return text
}

func formatProgress(done, total int64) string {
	if done == 0 && total == 0 {
		return "-"
	}
	return fmt.Sprintf("%d of %d", done, total)
}
