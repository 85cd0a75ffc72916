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
	checkpoints runctx.Checkpoints // nil until a worker runs the job, or a test gives it a checkpoint
}

// Equal is always true, so that go-cmp compares messages by their content.
func (Run) Equal(Run) bool { return true }

// Checkpoint stores how far the job has come, as up to 64 KiB of JSON, and returns once
// that would survive the process. Every later run can read it with [Message.Restore].
//
// If ctx ends first the cursor may not survive a crash, but it still goes with a retry
// or a shutdown. A worker without timers has nowhere to store it, and returns an error.
// On a message that no worker runs, as in a unit test, it is kept in the message.
func (m *Message) Checkpoint(ctx context.Context, cursor any) error {
	data, err := json.Marshal(cursor)
	switch {
	case err != nil:
	case cursor != nil && hidesContent(cursor):
		err = fmt.Errorf("%T has only unexported fields, which JSON leaves out", cursor)
	case len(data) > wire.MaxCheckpointBytes:
		err = fmt.Errorf("%d bytes of JSON are over the limit of %d", len(data), wire.MaxCheckpointBytes)
	case m.Run.checkpoints == nil:
		m.Run.checkpoints = &localCheckpoint{string(data)}
	default:
		err = m.Run.checkpoints.Checkpoint(ctx, string(data))
	}
	if err != nil {
		return fmt.Errorf("shareq: checkpoint: %w", err)
	}
	return nil
}

// Restore decodes the job's last checkpoint into cursor, a pointer, and reports whether it has one.
func (m *Message) Restore(cursor any) (found bool, err error) {
	var data string
	if m.Run.checkpoints != nil {
		data, err = m.Run.checkpoints.LastCheckpoint()
	}
	if data != "" {
		err = json.Unmarshal([]byte(data), cursor)
	}
	if err != nil {
		return false, fmt.Errorf("shareq: restore: %w", err)
	}
	return data != "", nil
}

// localCheckpoint stands in for a worker.
type localCheckpoint struct{ data string }

func (l *localCheckpoint) LastCheckpoint() (string, error) { return l.data, nil }

func (l *localCheckpoint) Checkpoint(_ context.Context, data string) error {
	l.data = data
	return nil
}
