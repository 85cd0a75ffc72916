// Package kafkalog reads topics with any kgo client, and joins no group. It builds every plain
// fetch and every request for offsets, so that each goes to the partition's present [Leader].
//
// Its fetches use the client's fetch connection, so the client must not be one that holds
// share sessions. It starts no goroutine.
package kafkalog

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

const scanBytes = 512 << 10

// ErrGone means that retention or compaction has removed a record.
var ErrGone = errors.New("the record is no longer in its topic")

// ErrRecreated means that a topic has another id than it had.
var ErrRecreated = errors.New("the topic was deleted and created again")

// Topic yields what the topic held at the call, one partition after another.
// An error ends the sequence.
func Topic(ctx context.Context, client *kgo.Client, topic string) iter.Seq2[*kgo.Record, error] {
	return func(yield func(*kgo.Record, error) bool) {
		spans, err := Spans(ctx, client, topic)
		if err != nil {
			yield(nil, err)
			return
		}
		for _, span := range spans {
			for record, err := range Read(ctx, client, topic, span) {
				if !yield(record, err) || err != nil {
					return
				}
			}
		}
	}
}

// Read yields all the records of one span, or an error, which ends the sequence. It holds one
// response and one decoded batch at a time. Open and aborted transactions are included:
// [ReadOutcomes] tells them apart.
func Read(ctx context.Context, client *kgo.Client, topic string, span Span) iter.Seq2[*kgo.Record, error] {
	return func(yield func(*kgo.Record, error) bool) {
		for answer, err := range responses(ctx, client, topic, span, false) {
			if err != nil {
				yield(nil, err)
				return
			}
			if !yieldBefore(span.End, answer.Batches, yield) {
				return
			}
		}
	}
}

// responses yields the answers that cover a span, each of whose batches must be decoded or skipped
// before the next. If only committed records are wanted, the last answer may be an empty one, at
// an open transaction. An error ends the sequence.
func responses(ctx context.Context, client *kgo.Client, topic string, span Span, committed bool) iter.Seq2[Answer, error] {
	return func(yield func(Answer, error) bool) {
		for offset := span.Start; offset < span.End; {
			from := wire.Position{Topic: topic, Partition: span.Partition, Offset: offset}
			answer := fetch(ctx, client, from, Request{MaxBytes: scanBytes, Committed: committed})
			if errors.Is(answer.Err, kerr.OffsetOutOfRange) { // retention or a purge may have overtaken the reader
				if start, _ := Start(ctx, client, topic, span.Partition); start > offset {
					offset = start
					continue
				}
			}
			if !yield(answer, answer.Err) || answer.Err != nil {
				return
			}
			switch next := answer.Batches.Offset(); {
			case next > offset:
				offset = next
			case committed && offset >= answer.Stable && offset < answer.End:
				return
			default:
				yield(Answer{}, fmt.Errorf("read %s: the log ends there, and no longer at %d", from, span.End))
				return
			}
		}
	}
}

// yieldBefore yields the records before an offset, and reports whether to go on.
func yieldBefore(end int64, batches *Batches, yield func(*kgo.Record, error) bool) bool {
	for batches.More() && batches.Offset() < end {
		records, err := batches.Decode()
		if err != nil {
			yield(nil, err)
			return false
		}
		for _, record := range records {
			if record.Offset >= end || !yield(record, nil) {
				return false
			}
		}
	}
	return true
}

// At returns the record at a position, or ErrGone.
func At(ctx context.Context, client *kgo.Client, at wire.Position) (*kgo.Record, error) {
	records, err := BatchAt(ctx, client, at)
	if err != nil && !errors.Is(err, kerr.OffsetOutOfRange) {
		return nil, err
	}
	if len(records) == 0 || records[0].Offset != at.Offset {
		return nil, fmt.Errorf("read %s: %w", at, ErrGone)
	}
	return records[0], nil
}

// BatchAt returns the records of one batch, from a position on.
func BatchAt(ctx context.Context, client *kgo.Client, at wire.Position) ([]*kgo.Record, error) {
	batches, err := Fetch(ctx, client, at, 1)
	if err != nil || !batches.More() {
		return nil, err
	}
	return batches.Decode()
}

// TooLarge reports whether a read met a batch that is over the client's limit once decompressed.
func TooLarge(err error) bool {
	_, ok := errors.AsType[*kgo.ErrDecompressTooLarge](err)
	return ok
}
