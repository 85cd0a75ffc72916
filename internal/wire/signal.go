package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/shareq-go/shareq/internal/sealing"
)

// A signal is a record of a queue whose kind is SignalPrefix and the signal's name, and whose key is the id of the job that it is for.
const (
	SignalPrefix = "shareq-signal:"

	// MaxSignalName leaves room for the prefix in a kind.
	MaxSignalName = 200
)

// IsSignal reports whether a record is a signal, and no job for a handler.
func (j *Job) IsSignal() bool {
	return len(j.Kind) >= len(SignalPrefix) && j.Kind[len(SignalPrefix)-1] == ':' && strings.EqualFold(j.Kind[:len(SignalPrefix)], SignalPrefix)
}

// Signal is what such a record says.
type Signal struct {
	To, Name string
	Value    json.RawMessage // as sealing.AsJSON has it, if the record is sealed
}

// SignalValue returns the JSON that a signal's plain value stands for.
func SignalValue(value []byte) json.RawMessage {
	if value = bytes.TrimSpace(bytes.TrimPrefix(value, []byte("\ufeff"))); len(value) == 0 {
		return []byte("null")
	}
	return value
}

// Signal reads a record that [Job.IsSignal].
func (j *Job) Signal() (Signal, error) {
	s := Signal{To: string(bytes.TrimSpace(j.Key)), Name: strings.TrimSpace(j.Kind[len(SignalPrefix):]), Value: SignalValue(j.Value)}
	switch {
	case s.Name == "" || len(s.Name) > MaxSignalName:
		return s, fmt.Errorf("a signal's name must have 1 to %d bytes, not %d", MaxSignalName, len(s.Name))
	case s.To == "" || len(s.To) > MaxNameBytes:
		return s, fmt.Errorf("a signal's key is the id of its job, and must have 1 to %d bytes, not %d", MaxNameBytes, len(s.To))
	case j.Sealed && len(j.Value) <= MaxResultBytes+sealing.MaxOverhead:
		s.Value = sealing.AsJSON(j.Value)
		return s, j.Seal().Check(sealing.Value, j.Value) // or the damage would end the job that takes it
	case len(s.Value) > MaxResultBytes:
		return s, fmt.Errorf("a signal's value is %d bytes, over the limit of %d", len(s.Value), MaxResultBytes)
	case !json.Valid(s.Value):
		return s, errors.New("a signal's value is not JSON")
	}
	return s, nil
}
