package shareq

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

const (
	maxBatchID = 200 // leaves room for the ids that are made from it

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
// The batch's id, of 1 to 200 bytes, must be new for a week. Members are sent as they are
// yielded, so after an error some may run, and the callback does not. Then send the same batch
// again: its members run again, and its callback runs once.
func (q *Queue) SendBatch(ctx context.Context, id string, members iter.Seq[Spec], callback Spec) (callbackID string, err error) {
	if id = strings.TrimSpace(id); id == "" || len(id) > maxBatchID {
		return "", fmt.Errorf("shareq: the id of a batch must have 1 to %d bytes, not %d", maxBatchID, len(id))
	}
	callbackID = id + "/callback"
	if err := callback.checkCallback(); err != nil {
		return "", fmt.Errorf("%w, in the callback of batch %q", err, id)
	}
	size, err := q.sendMembers(ctx, id, members)
	if err == nil {
		err = q.enqueue(ctx, 1, func(int) (*kgo.Record, func(error), error) {
			record, _, report, err := callback.build(ctx, q, callbackID, batchHeaders(id, wire.HeaderBatchSize, size))
			return record, report, err
		})
	}
	if err != nil {
		return "", fmt.Errorf("shareq: batch %q is not whole; send it again: %w", id, err)
	}
	return callbackID, nil
}

// checkCallback finds what it can before any member is sent.
func (s Spec) checkCallback() error {
	for i, link := range s.chain() {
		o, err := link.options()
		if err != nil {
			return err
		}
		if i == 0 && o.id != "" {
			return errors.New("shareq: the ID option would replace the id that is made from the batch's")
		}
	}
	return nil
}

func (q *Queue) sendMembers(ctx context.Context, id string, members iter.Seq[Spec]) (sent int, err error) {
	var chunk []Spec
	bytes := 0
	flush := func() error {
		err := q.enqueue(ctx, len(chunk), func(i int) (*kgo.Record, func(error), error) {
			record, _, report, err := chunk[i].build(ctx, q, id+"/"+strconv.Itoa(sent+i), batchHeaders(id, wire.HeaderBatchIndex, sent+i))
			return record, report, err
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

func batchHeaders(id, name string, number int) []kgo.RecordHeader {
	return []kgo.RecordHeader{{Key: wire.HeaderBatch, Value: []byte(id)}, {Key: name, Value: []byte(strconv.Itoa(number))}}
}
