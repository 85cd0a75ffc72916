package control

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/partlog"
)

const writeTimeout = 30 * time.Second

// Writer writes to a control topic. It is safe for concurrent use.
type Writer struct {
	topic string
	log   *partlog.Writer
}

// NewWriter returns a writer with a client of its own, which connects at the first write.
func NewWriter(kafka []kgo.Opt, topic string) (*Writer, error) {
	log, err := partlog.NewWriter(kafka, topic)
	if err != nil {
		return nil, err
	}
	return &Writer{topic, log}, nil
}

// Close fails the writes that are under way.
func (w *Writer) Close() { w.log.Close() }

// Write returns when all replicas have the records, in their order.
func (w *Writer) Write(ctx context.Context, partition int32, records ...*kgo.Record) (err error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	results := make(chan error, len(records))
	for _, r := range records {
		w.log.Start(ctx, partlog.Write{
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
