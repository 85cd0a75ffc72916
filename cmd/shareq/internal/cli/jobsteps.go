package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
)

// shownChildren is how many of a call's children a table has. The JSON has all.
const shownChildren = 10

type stepJSON struct {
	Name      string          `json:"name"`
	Type      string          `json:"type"`
	State     string          `json:"state"`
	StartedAt time.Time       `json:"started_at"`
	EndedAt   time.Time       `json:"ended_at,omitzero"`
	Result    json.RawMessage `json:"result,omitempty"`
	Error     string          `json:"error,omitempty"`
	Until     time.Time       `json:"until,omitzero"`
	Signal    string          `json:"signal,omitempty"`
	Children  []childJSON     `json:"children,omitempty"`
	Abridged  bool            `json:"abridged,omitempty"`
}

type childJSON struct {
	ID     string           `json:"id"`
	State  inspect.JobState `json:"state"`
	Result json.RawMessage  `json:"result,omitempty"`
	Error  string           `json:"error,omitempty"`
}

func newStepJSON(s inspect.Step) stepJSON {
	step := stepJSON{
		Name: s.Name, Type: s.Type, State: s.State, StartedAt: s.StartedAt.UTC(), EndedAt: s.EndedAt.UTC(),
		Result: s.Result, Error: s.Error, Until: s.Until.UTC(), Signal: s.Signal, Abridged: s.Abridged,
	}
	for _, child := range s.Children {
		step.Children = append(step.Children, childJSON(child))
	}
	return step
}

// describeWait completes "Waits for". It returns "" for nil.
func describeWait(step *inspect.Step) string {
	switch {
	case step == nil:
		return ""
	case step.Signal != "":
		return fmt.Sprintf("the signal %q in step %q, until %s", step.Signal, step.Name, formatMoment(step.Until))
	case step.Type == "call":
		return fmt.Sprintf("the children of step %q", step.Name)
	}
	return fmt.Sprintf("the end of the sleep %q, at %s", step.Name, formatMoment(step.Until))
}

func (a *app) printSteps(steps []inspect.Step) error {
	if len(steps) == 0 {
		return nil
	}
	a.printf("")
	t := a.table("STEP", "TYPE", "STATE", "STARTED", "TOOK", "RESULT OR ERROR")
	for _, step := range steps {
		took := "-"
		if !step.EndedAt.IsZero() {
			took = step.EndedAt.Sub(step.StartedAt).Round(time.Millisecond).String()
		}
		t.row(step.Name, step.Type, step.State, formatTime(step.StartedAt), took, formatOutcome(step.Result, step.Error))
		children := slices.Clone(step.Children)
		slices.SortStableFunc(children, func(a, b inspect.Child) int { return cmp.Compare(rankOf(a), rankOf(b)) })
		for _, child := range children[:min(len(children), shownChildren)] {
			t.row("  "+child.ID, "child", string(child.State), "-", "-", formatOutcome(child.Result, child.Error))
		}
		if len(children) > shownChildren {
			t.row(fmt.Sprintf("  and %d more", len(children)-shownChildren), "", "", "", "", "see --json")
		}
		if step.Abridged {
			t.row("  abridged", "", "", "", "", "a status has room for 256 KiB of steps")
		}
	}
	return t.flush()
}

// rankOf puts the children that have succeeded last.
func rankOf(child inspect.Child) int {
	if child.State == inspect.JobSucceeded {
		return 1
	}
	return 0
}

func formatOutcome(result json.RawMessage, errorText string) string {
	return display.Clip(cmp.Or(errorText, string(result), "-"), 80)
}
