package waitlog

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/plan"
)

// Writer changes waits from outside. It is safe for concurrent use.
type Writer struct{ log *partlog.Writer }

// NewWriter returns a writer with a Kafka client of its own.
func NewWriter(kafka []kgo.Opt, topic string) (*Writer, error) {
	log, err := partlog.NewWriter(kafka, topic)
	if err != nil {
		return nil, fmt.Errorf("create a client for topic %q: %w", topic, err)
	}
	return &Writer{log}, nil
}

// Write returns when all replicas have a record, which must name its partition or be a timer's.
// If ctx ends first, the record may yet be written, but not after a later one of its key.
func (w *Writer) Write(ctx context.Context, record plan.Record) error {
	write, err := record.Encode(0)
	if err != nil {
		return err
	}
	return w.log.Write(ctx, write)
}

// Close fails the writes that are still under way, and all later ones.
func (w *Writer) Close() { w.log.Close() }
