package timer

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

var errNoKey = errors.New("a timer needs a key")

// Writer sets and deletes timers. It is safe for concurrent use.
type Writer struct{ timers *producer }

// NewWriter returns a writer with a Kafka client of its own.
func NewWriter(kafka []kgo.Opt, topic string) (*Writer, error) {
	client, err := newProducerClient(kafka)
	if err != nil {
		return nil, fmt.Errorf("create the timer writer's client: %w", err)
	}
	return &Writer{newProducer(client, topic)}, nil
}

// Set returns once all replicas have the timer. If ctx ends first, the timer may
// yet be written, but not after a later Set or Delete of its key. A record that
// is too large gives an error that matches kerr.MessageTooLarge.
func (w *Writer) Set(ctx context.Context, t Timer) error {
	if t.Key == "" {
		return errNoKey
	}
	if size := recordBytes(t.Record); size > wire.MaxRecordBytes {
		return fmt.Errorf("the timer's record is %d bytes, over the limit of %d: %w", size, wire.MaxRecordBytes, kerr.MessageTooLarge)
	}
	return w.timers.writeKeyed(ctx, &kgo.Record{Key: []byte(t.Key), Value: encode(t)})
}

// Delete writes a timer's tombstone, after all earlier Sets of its key.
func (w *Writer) Delete(ctx context.Context, key string) error {
	if key == "" {
		return errNoKey
	}
	return w.timers.writeKeyed(ctx, &kgo.Record{Key: []byte(key)})
}

// Close fails the writes that are still under way.
func (w *Writer) Close() { w.timers.client.Close() }
