package gate

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
)

// Writer makes a worker's writes to the gates. It is safe for concurrent use. Its methods
// return at once, and call done as partlog.Writer does.
type Writer struct {
	// Permits have a connection of their own, so that no flood of entries holds them up.
	entries, returns *partlog.Writer
}

// NewWriter returns a writer, which has connections only while it writes.
func NewWriter(kafka []kgo.Opt, topic string) (w *Writer, err error) {
	w = new(Writer)
	if w.entries, err = partlog.NewWriter(kafka, topic); err != nil {
		return nil, fmt.Errorf("create the gate writer's client: %w", err)
	}
	if w.returns, err = partlog.NewWriter(kafka, topic); err != nil {
		w.entries.Close()
		return nil, fmt.Errorf("create the gate writer's client: %w", err)
	}
	return w, nil
}

// Enter writes an entry to a topic of so many partitions. Each call makes another, so
// the job runs twice if a write that was reported as failed arrives all the same.
func (w *Writer) Enter(ctx context.Context, e Entry, partitions int, done func(error)) {
	w.entries.Start(ctx, e.write(partitions, time.Now(), notMoved, done))
}

// EndMember writes how a member of a batch has ended. To repeat that does no harm.
func (w *Writer) EndMember(ctx context.Context, end MemberEnd, partitions int, done func(error)) {
	w.entries.Start(ctx, end.write(partitions, done))
}

// Return gives a permit back. To repeat that does no harm.
func (w *Writer) Return(ctx context.Context, r Return, done func(error)) {
	w.returns.Start(ctx, r.write(done))
}

// Resend has the owner send a holder's job again, as it was when it came to the gate.
func (w *Writer) Resend(ctx context.Context, holder Stored) error {
	result := make(chan error, 1)
	tombstone := &kgo.Record{Key: recordKey(markPrefix, holder.EntryKey)}
	w.returns.Start(ctx, partlog.WriteOf(holder.Partition, tombstone, func(err error) { result <- err }))
	return <-result
}

// Close fails the writes that are still under way, and all later ones.
func (w *Writer) Close() {
	w.entries.Close()
	w.returns.Close()
}
