package partlog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/wire"
)

// Clone copies a record, which would otherwise keep all that was fetched with it in memory.
func Clone(record *kgo.Record) *kgo.Record {
	clone := &kgo.Record{
		Topic: record.Topic, Partition: record.Partition, Offset: record.Offset, Timestamp: record.Timestamp,
		Key: bytes.Clone(record.Key), Value: bytes.Clone(record.Value),
	}
	for _, h := range record.Headers {
		clone.Headers = append(clone.Headers, kgo.RecordHeader{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)})
	}
	return clone
}

// Read fetches records that have been applied, by their offsets in ascending order.
// It makes one fetch of about maxBytes, and returns a clone for each of the leading
// offsets that this covers: nil where compaction has removed the record. The caller
// accounts for the memory of the response and the clones.
func (p *Partition) Read(ctx context.Context, offsets []int64, maxBytes int32) ([]*kgo.Record, error) {
	batches, err := p.fetchApplied(ctx, offsets[0], maxBytes)
	var clones []*kgo.Record
	for err == nil && batches.More() && len(clones) < len(offsets) {
		batches.SkipTo(offsets[len(clones)])
		err = p.owner.decode(batches, func(records []*kgo.Record) {
			clones = appendClones(clones, offsets[len(clones):], records, batches.Offset())
		})
	}
	if err != nil {
		return nil, err
	}
	return clones, nil
}

// ReadFrom shows visit the batches of one fetch of about maxBytes, from an offset that has
// been applied, for as long as it asks for more. It returns the offset after the last that it
// showed. The rules of State.Apply hold for visit.
func (p *Partition) ReadFrom(ctx context.Context, offset int64, maxBytes int32, visit func([]*kgo.Record) (more bool)) (next int64, err error) {
	batches, err := p.fetchApplied(ctx, offset, maxBytes)
	for more := true; more && err == nil && batches.More(); offset = batches.Offset() {
		err = p.owner.decode(batches, func(records []*kgo.Record) { more = visit(records) })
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

// appendClones appends a clone or nil for each wanted offset before the batch's end.
func appendClones(clones []*kgo.Record, wanted []int64, batch []*kgo.Record, end int64) []*kgo.Record {
	for _, offset := range wanted {
		if offset >= end {
			break
		}
		for len(batch) > 0 && batch[0].Offset < offset {
			batch = batch[1:]
		}
		var clone *kgo.Record
		if len(batch) > 0 && batch[0].Offset == offset {
			clone = Clone(batch[0])
		}
		clones = append(clones, clone)
	}
	return clones
}

// Scan shows visit what a partition holds now, whoever owns it. The rules of
// State.Apply hold for visit. One scan runs at a time.
func (o *Owner) Scan(ctx context.Context, partition int32, visit func(*kgo.Record)) error {
	if err := o.scanning.Acquire(ctx, 1); err != nil {
		return err
	}
	defer o.scanning.Release(1)
	offset, err := kafkalog.Start(ctx, o.client, o.cfg.Topic, partition)
	if err != nil {
		return err
	}
	end, err := kafkalog.End(ctx, o.client, o.cfg.Topic, partition)
	if err != nil {
		return err
	}
	for offset < end {
		at := wire.Position{Topic: o.cfg.Topic, Partition: partition, Offset: offset}
		batches, err := kafkalog.Fetch(ctx, o.client, at, partitionBytes)
		for err == nil && batches.More() {
			err = o.decode(batches, func(records []*kgo.Record) {
				for _, record := range records {
					visit(record)
				}
			})
		}
		if err != nil {
			return err
		}
		if batches.Offset() == offset {
			return fmt.Errorf("nothing is at or after %s", at)
		}
		offset = batches.Offset()
	}
	return nil
}

// decode shows use the next batch. An owner holds one decoded batch at a time, so
// use must not block.
func (o *Owner) decode(batches *kafkalog.Batches, use func([]*kgo.Record)) error {
	o.decoding.Lock()
	defer o.decoding.Unlock()
	records, err := batches.Decode()
	if err == nil {
		use(records)
	}
	return err
}
