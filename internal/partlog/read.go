package partlog

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/wire"
)

// Clone copies a record out of the memory that it shares with its batch.
func Clone(record *kgo.Record) *kgo.Record {
	clone := &kgo.Record{Topic: record.Topic, Partition: record.Partition, Offset: record.Offset, Timestamp: record.Timestamp}
	clone.Key, clone.Value, clone.Headers = wire.Clone(record.Key, record.Value, record.Headers)
	return clone
}

// ReadFrom shows visit the batches of one fetch of about maxBytes, from an offset that has
// been applied, for as long as it asks for more. It returns the offset after the last that it
// showed. The rules of State.Apply hold for visit.
func (p *Partition) ReadFrom(ctx context.Context, offset int64, maxBytes int32, visit func([]*kgo.Record) (more bool)) (next int64, err error) {
	batches, err := p.fetchApplied(ctx, offset, maxBytes)
	for more := true; more && err == nil && batches.More(); offset = batches.Offset() {
		err = p.owner.follower.Decode(batches, func(records []*kgo.Record) { more = visit(records) })
	}
	return offset, err
}

// fetchApplied has the partition read again if its log has lost the offset.
func (p *Partition) fetchApplied(ctx context.Context, offset int64, maxBytes int32) (*kafkalog.Batches, error) {
	batches, err := kafkalog.Fetch(ctx, p.owner.client, p.at(offset), maxBytes)
	if err == nil && !batches.More() {
		err = fmt.Errorf("nothing is at or after %s: %w", p.at(offset), kerr.OffsetOutOfRange)
	}
	if errors.Is(err, kerr.OffsetOutOfRange) {
		p.Reread(err)
	}
	return batches, err
}

// Pick shows visit the records at some offsets, which must rise, and leaves out those that are gone.
// The rules of State.Apply hold for visit.
func (p *Partition) Pick(ctx context.Context, offsets []int64, visit func(*kgo.Record)) error {
	return p.owner.scan(ctx, kafkalog.Pick(ctx, p.owner.client, p.owner.cfg.Topic, p.Number, offsets), visit)
}

// Scan is [Partition.Pick] for all that a partition holds now, whoever owns it.
func (o *Owner) Scan(ctx context.Context, partition int32, visit func(*kgo.Record)) error {
	end, err := kafkalog.End(ctx, o.client, o.cfg.Topic, partition)
	if err != nil {
		return err
	}
	return o.scan(ctx, kafkalog.Read(ctx, o.client, o.cfg.Topic, kafkalog.Span{Partition: partition, End: end}), visit)
}

// scan runs one at a time, since each holds a decoded batch.
func (o *Owner) scan(ctx context.Context, records iter.Seq2[*kgo.Record, error], visit func(*kgo.Record)) error {
	if err := o.scanning.Acquire(ctx, 1); err != nil {
		return err
	}
	defer o.scanning.Release(1)
	for record, err := range records {
		if err != nil {
			return err
		}
		visit(record)
	}
	return nil
}
