package shareq

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

const (
	maxBatchID = 200 // leaves room for the ids that are made from it

	callbackSuffix = "/callback"

	// SendBatch holds so many members at once.
	chunkMembers, chunkBytes = 5000, 4 << 20
)

// Batch is the batch that a job belongs to, and is zero for any other job.
type Batch struct {
	ID string

	// Only the callback has these: how many members ended in each way.
	Succeeded, Dead, Cancelled, Skipped int
}

// SendBatch enqueues up to ten million members, and a callback that runs once each of them has
// ended, in whatever way. It returns the callback's id, which is the batch's and "/callback".
// A member without an [ID] has the batch's, "/" and its index.
//
// The batch's id, of 1 to 200 bytes, must be new for a week. If the callback is bad or too large,
// nothing is sent. Members are sent as they are yielded, so after a later error some may run, and the
// callback does not. Then send the same batch again: its members run again, and its callback runs once.
func (q *Queue) SendBatch(ctx context.Context, id string, members iter.Seq[Spec], callback Spec) (callbackID string, err error) {
	if id = strings.TrimSpace(id); id == "" || len(id) > maxBatchID {
		return "", fmt.Errorf("shareq: the id of a batch must have 1 to %d bytes, not %d", maxBatchID, len(id))
	}
	record, report, err := q.buildCallback(ctx, id, callback)
	if err != nil {
		return "", fmt.Errorf("%w, in the callback of batch %q", err, id)
	}
	size, err := q.sendMembers(ctx, id, members)
	if err == nil {
		record.Headers = append(record.Headers, numberHeader(wire.HeaderBatchSize, size))
		err = q.send(ctx, []*kgo.Record{record})[0]
	}
	report(err)
	if err != nil {
		return "", fmt.Errorf("shareq: batch %q is not whole; send it again: %w", id, err)
	}
	return id + callbackSuffix, nil
}

// buildCallback returns the record that is to follow the members, whole but for their number.
func (q *Queue) buildCallback(ctx context.Context, batchID string, callback Spec) (_ *kgo.Record, report func(error), err error) {
	o, err := callback.options()
	if err != nil {
		return nil, nil, err
	}
	if o.id != "" {
		return nil, nil, errors.New("shareq: the ID option would replace the id that is made from the batch's")
	}
	record, _, report, err := callback.build(ctx, q, batchID+callbackSuffix, batchPlace{batch: batchID})
	if err != nil {
		return nil, nil, err
	}
	if err := q.checkCallback(ctx, *record); err != nil {
		report(err)
		return nil, nil, err
	}
	return record, report, nil
}

// checkCallback tries the limits with the longest size that SendBatch can add, and the longest counts that a worker can.
func (q *Queue) checkCallback(ctx context.Context, record kgo.Record) error {
	const most = wire.MaxBatchMembers
	counts := wire.Batch{Succeeded: most, Dead: most, Cancelled: most, Skipped: most}
	record.Headers = append(slices.Clip(record.Headers), numberHeader(wire.HeaderBatchSize, most), counts.CountsHeader())
	if err := wire.CheckLimits(record.Key, record.Value, record.Headers); err != nil {
		return fmt.Errorf("shareq: with the batch's size and counts: %w", err)
	}
	if err := q.checkSize(&record); err != nil {
		return err
	}
	if err := q.sender.CheckTopicLimit(ctx, &record); err != nil {
		return q.explain(err)
	}
	return nil
}

func (q *Queue) buildMember(ctx context.Context, batchID string, index int, member Spec) (_ *kgo.Record, report func(error), err error) {
	place := batchPlace{batch: batchID, isMember: true, index: index}
	record, _, report, err := member.build(ctx, q, batchID+"/"+strconv.Itoa(index), place)
	if err != nil {
		return nil, nil, err
	}
	if err := q.checkSize(record); err != nil {
		report(err)
		return nil, nil, err
	}
	return record, report, nil
}

func (q *Queue) sendMembers(ctx context.Context, id string, members iter.Seq[Spec]) (sent int, err error) {
	var chunk []Spec
	bytes := 0
	flush := func() error {
		err := q.enqueue(ctx, len(chunk), func(i int) (*kgo.Record, func(error), error) {
			return q.buildMember(ctx, id, sent+i, chunk[i])
		})
		if err != nil {
			return fmt.Errorf("the members from index %d on: %w", sent, err)
		}
		clear(chunk)
		sent, chunk, bytes = sent+len(chunk), chunk[:0], 0
		return nil
	}
	for member := range members {
		if sent+len(chunk) == wire.MaxBatchMembers {
			return sent, fmt.Errorf("it has more than %d members, which is the limit", wire.MaxBatchMembers)
		}
		chunk = append(chunk, member)
		bytes += member.size()
		if len(chunk) == chunkMembers || bytes >= chunkBytes {
			if err := flush(); err != nil {
				return sent, err
			}
		}
	}
	err = flush()
	return sent, err
}

// batchPlace is a job's place in a batch, and is zero for a job that is in none.
type batchPlace struct {
	batch    string
	isMember bool // or else the callback
	index    int
}

func (p batchPlace) headers() (headers []kgo.RecordHeader) {
	if p.batch != "" {
		headers = append(headers, kgo.RecordHeader{Key: wire.HeaderBatch, Value: []byte(p.batch)})
	}
	if p.isMember {
		headers = append(headers, numberHeader(wire.HeaderBatchIndex, p.index))
	}
	return headers
}

func numberHeader(name string, number int) kgo.RecordHeader {
	return kgo.RecordHeader{Key: name, Value: []byte(strconv.Itoa(number))}
}
