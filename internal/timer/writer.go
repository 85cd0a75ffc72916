package timer

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/wire"
)

var errNoKey = errors.New("a timer needs a key")

// Writer sets and deletes timers. It is safe for concurrent use.
//
// All writes of one key must go through one Writer. It keeps them in order, and in
// one partition even if partitions are added; another Writer may choose another.
type Writer struct{ log *partlog.Writer }

// NewWriter returns a writer with a Kafka client of its own.
func NewWriter(kafka []kgo.Opt, topic string) (*Writer, error) {
	log, err := partlog.NewWriter(kafka, topic)
	if err != nil {
		return nil, fmt.Errorf("create the timer writer's client: %w", err)
	}
	return &Writer{log}, nil
}

// SetAsync queues a timer and returns at once. It calls done once, on the writer's
// goroutine: when all replicas have the timer, the write has failed, or ctx ends.
// done may start other writes, and must not block.
//
// The timer's record is copied when its turn comes, so it must not change before
// done is called. If ctx ends after that turn, the timer may yet be written, but not
// after a later write of its key. A record that is too large gives an error that
// matches kerr.MessageTooLarge.
func (w *Writer) SetAsync(ctx context.Context, t Timer, done func(error)) {
	w.set(ctx, partlog.KeyPartition, t, done)
}

// DeleteAsync queues a timer's tombstone, after all earlier writes of its key. It
// calls done as [Writer.SetAsync] does.
func (w *Writer) DeleteAsync(ctx context.Context, key string, done func(error)) {
	w.start(ctx, partlog.Write{Partition: partlog.KeyPartition, Key: []byte(key), Done: done})
}

// Set is [Writer.SetAsync], and waits for the result.
func (w *Writer) Set(ctx context.Context, t Timer) error {
	return wait(func(done func(error)) { w.SetAsync(ctx, t, done) })
}

// Delete is [Writer.DeleteAsync], and waits for the result.
func (w *Writer) Delete(ctx context.Context, key string) error {
	return wait(func(done func(error)) { w.DeleteAsync(ctx, key, done) })
}

// Replace sets a timer that [Scan] found, in the partition where it is. That need
// not be its key's partition now, if partitions have been added since it was set.
func (w *Writer) Replace(ctx context.Context, e Entry) error {
	return wait(func(done func(error)) { w.set(ctx, e.Partition, e.Timer, done) })
}

// Remove deletes a timer that [Scan] found, in the partition where it is.
func (w *Writer) Remove(ctx context.Context, e Entry) error {
	return wait(func(done func(error)) {
		w.start(ctx, partlog.Write{Partition: e.Partition, Key: []byte(e.Key), Done: done})
	})
}

// Close fails the writes that are still under way, and all later ones.
func (w *Writer) Close() { w.log.Close() }

func (w *Writer) set(ctx context.Context, partition int32, t Timer, done func(error)) {
	if size := recordBytes(t.Record); size > wire.MaxRecordBytes {
		w.log.Refuse(fmt.Errorf("the timer's record is %d bytes, over the limit of %d: %w", size, wire.MaxRecordBytes, kerr.MessageTooLarge), done)
		return
	}
	w.start(ctx, partlog.Write{
		Partition: partition,
		Key:       []byte(t.Key),
		Size:      encodedBytes(t),
		Body:      func() ([]byte, []kgo.RecordHeader) { return encode(t), nil },
		Done:      done,
	})
}

// start adds the key's size to the write's.
func (w *Writer) start(ctx context.Context, write partlog.Write) {
	if len(write.Key) == 0 {
		w.log.Refuse(errNoKey, write.Done)
		return
	}
	write.Size += len(write.Key)
	w.log.Start(ctx, write)
}

// wait starts a write and returns its result.
func wait(start func(done func(error))) error {
	result := make(chan error, 1)
	start(func(err error) { result <- err })
	return <-result
}
