package shareq

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/shareq-go/shareq/internal/runctx"
	"github.com/shareq-go/shareq/internal/wire"
)

// Run ties a [Message] to the worker that runs it. Copy it along with the other fields.
type Run struct {
	job runctx.Job // nil until a worker runs the job, or a test gives it a checkpoint

	// place is where the job stood, from 1, in the slice that a bulk handler was given.
	place int
}

// Equal is always true, so that go-cmp compares messages by their content.
func (Run) Equal(Run) bool { return true }

// SetProgress says how much of the job is done, in a unit of your choice. It is cheap and
// never waits. `shareq workers` shows it and, for a task [WithStatus], so does the status.
func (m *Message) SetProgress(done, total int) {
	if m.Run.job != nil {
		m.Run.job.SetProgress(int64(done), int64(total))
	}
}

// SetResult gives the status that follows this run a result, as up to 256 KiB of JSON.
// It is an error unless the task is declared [WithStatus], a step has called the job, or no worker runs the message.
func (m *Message) SetResult(result any) error {
	data, err := encodeWithin(wire.MaxResultBytes, result)
	if err == nil && m.Run.job != nil {
		err = m.Run.job.SetResult(data)
	}
	if err != nil {
		return fmt.Errorf("shareq: set the result: %w", err)
	}
	return nil
}

// Checkpoint stores how far the job has come, as up to 64 KiB of JSON, and returns once
// that would survive the process. Every later run can read it with [Message.Restore].
//
// If ctx ends first the cursor may not survive a crash, but it still goes with a retry
// or a shutdown. A worker without timers has nowhere to store it, and returns an error.
// On a message that no worker runs, as in a unit test, it is kept in the message.
func (m *Message) Checkpoint(ctx context.Context, cursor any) error {
	if m.Run.job == nil {
		m.Run.job = new(localJob)
	}
	data, err := encodeWithin(wire.MaxCheckpointBytes, cursor)
	if err == nil {
		err = m.Run.job.Checkpoint(ctx, string(data))
	}
	if err != nil {
		return fmt.Errorf("shareq: checkpoint: %w", err)
	}
	return nil
}

// Restore decodes the job's last checkpoint into cursor, a pointer, and reports whether it has one.
func (m *Message) Restore(cursor any) (found bool, err error) {
	var data string
	if m.Run.job != nil {
		data, err = m.Run.job.LastCheckpoint()
	}
	if data != "" {
		err = json.Unmarshal([]byte(data), cursor)
	}
	if err != nil {
		return false, fmt.Errorf("shareq: restore: %w", err)
	}
	return data != "", nil
}

func encodeWithin(limit int, value any) ([]byte, error) {
	data, err := json.Marshal(value)
	switch {
	case err != nil:
		return nil, err
	case value != nil && hidesContent(value):
		return nil, fmt.Errorf("%T has only unexported fields, which JSON leaves out", value)
	case len(data) > limit:
		return nil, fmt.Errorf("%d bytes of JSON are over the limit of %d", len(data), limit)
	}
	return data, nil
}

// localJob stands in for a worker.
type localJob struct{ checkpoint string }

func (*localJob) SetProgress(_, _ int64)            {}
func (*localJob) SetResult([]byte) error            { return nil }
func (l *localJob) LastCheckpoint() (string, error) { return l.checkpoint, nil }

func (l *localJob) Checkpoint(_ context.Context, data string) error {
	l.checkpoint = data
	return nil
}
