package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/partlog"
)

const writeTimeout = 30 * time.Second

// Writer writes to a control topic, or an operator's records to another. It is safe for concurrent use.
type Writer struct {
	kafka []kgo.Opt
	topic string

	mu     sync.Mutex
	log    *partlog.Writer
	closed bool
}

// NewWriter returns a writer with a client of its own, which connects at the first write.
func NewWriter(kafka []kgo.Opt, topic string) (*Writer, error) {
	log, err := partlog.NewWriter(kafka, topic)
	if err != nil {
		return nil, err
	}
	return &Writer{kafka: kafka, topic: topic, log: log}, nil
}

// Close fails the writes that are under way.
func (w *Writer) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	w.log.Close()
}

// Write returns when all replicas have the records, in their order. It follows a recreated topic.
func (w *Writer) Write(ctx context.Context, partition int32, records ...*kgo.Record) error {
	log := w.replace(nil)
	err := w.write(ctx, log, partition, records)
	if errors.Is(err, kerr.UnknownTopicID) || errors.Is(err, kgo.ErrClientClosed) { // closed, if another call has replaced it
		err = w.write(ctx, w.replace(log), partition, records)
	}
	return err
}

// replace returns the present writer, which is a new one if it was stale. A kgo client never adopts a recreated topic.
func (w *Writer) replace(stale *partlog.Writer) *partlog.Writer {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.log == stale && !w.closed {
		if fresh, err := partlog.NewWriter(w.kafka, w.topic); err == nil { // the same options have made one before
			stale.Close()
			w.log = fresh
		}
	}
	return w.log
}

func (w *Writer) write(ctx context.Context, log *partlog.Writer, partition int32, records []*kgo.Record) (err error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	results := make(chan error, len(records))
	for _, r := range records {
		log.Start(ctx, partlog.Write{
			Partition: partition, Key: r.Key, Size: len(r.Key) + len(r.Value),
			Body: func() ([]byte, []kgo.RecordHeader) { return r.Value, nil },
			Done: func(err error) { results <- err },
		})
	}
	for range records {
		err = cmp.Or(err, <-results)
	}
	if err != nil {
		return admin.MissingACL(fmt.Errorf("write to topic %q: %w", w.topic, err), "Write", "topic", w.topic)
	}
	return nil
}

// Answer writes a report, and its tombstone at once. Compaction spares both for a minute.
func (w *Writer) Answer(ctx context.Context, report *Report) error {
	key := []byte(report.Worker)
	return w.Write(ctx, Reports, &kgo.Record{Key: key, Value: report.Value()}, &kgo.Record{Key: key})
}
