package journal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/seal"
)

// Opened returns a step of a job with its results and errors in plain, to be read and never recorded.
// Beside an error, it lacks those that could not be opened. An error's text that is erased is only hidden.
func (s Step) Opened(ctx context.Context, job *sealing.Job) (_ Step, problem error) {
	openText := func(of *sealing.Job, text string) string {
		text, err := of.OpenText(ctx, text)
		if !errors.Is(err, seal.ErrErased) {
			problem = cmp.Or(problem, err)
		}
		return text
	}
	openJSON := func(of *sealing.Job, purpose sealing.Purpose, data json.RawMessage) json.RawMessage {
		data, err := of.OpenJSON(ctx, purpose, data)
		problem = cmp.Or(problem, err)
		return data
	}
	switch {
	case s.Type != Signal:
		s.Result = openJSON(job, sealing.Step, s.Result)
	case s.SignalSeal != nil && s.Result != nil:
		if s.Result = openJSON(job.Other(s.SignalSeal), sealing.Value, s.Result); problem == nil {
			s.Result, problem = signalValue(s.Result)
		}
	}
	s.Error = openText(job, s.Error)
	if !slices.ContainsFunc(s.Children, func(c Child) bool { return c.Seal != nil }) {
		return s, problem
	}
	describesChildren := s.Error == s.DescribeFailures()
	s.Children = slices.Clone(s.Children)
	for i := range s.Children {
		c := &s.Children[i]
		child := job.Other(c.Seal)
		c.Result, c.Error, c.Seal = openJSON(child, sealing.Result, c.Result), openText(child, c.Error), nil
	}
	if describesChildren {
		s.Error = s.DescribeFailures()
	}
	return s, problem
}

// signalValue makes the check that a plain signal has had on its way.
func signalValue(plain []byte) (json.RawMessage, error) {
	if value := wire.SignalValue(plain); json.Valid(value) {
		return value, nil
	}
	return nil, errors.New("the value of its sealed signal is not JSON")
}

// DescribeFailures returns the error of a call whose children have ended, or "". It leaves out the error of one that is sealed.
func (s *Step) DescribeFailures() string {
	failed := slices.DeleteFunc(slices.Clone(s.Children), func(c Child) bool { return c.State == Succeeded })
	if len(failed) == 0 {
		return ""
	}
	text := fmt.Sprintf("%d of %d children did not succeed; %q is %s", len(failed), len(s.Children), failed[0].ID, failed[0].State)
	if failed[0].Error != "" && failed[0].Seal == nil {
		text += ": " + failed[0].Error
	}
	return wire.ClipError(text)
}
