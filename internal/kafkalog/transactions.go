package kafkalog

import (
	"cmp"
	"context"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Outcome is how the transaction that wrote a record has ended.
type Outcome uint8

// The outcomes. A record of no transaction is TxCommitted.
const (
	TxCommitted Outcome = iota
	TxAborted
	TxOpen
)

// Entry is a record with the outcome of its transaction.
type Entry struct {
	*kgo.Record
	Outcome Outcome
}

// ReadOutcomes is [Read] for a topic that transactions may write to. Unlike a read_committed
// consumer, it goes on past an open transaction.
func ReadOutcomes(ctx context.Context, client *kgo.Client, topic string, span Span) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		rest, stable := span, span.End
		for answer, err := range responses(ctx, client, topic, span, true) {
			if err != nil {
				yield(Entry{}, err)
				return
			}
			for batches := answer.Batches; batches.More() && batches.Offset() < span.End; {
				outcome := TxCommitted
				if batches.isAborted() {
					outcome = TxAborted
				}
				records, err := batches.Decode()
				if err != nil {
					yield(Entry{}, err)
					return
				}
				for _, record := range records {
					if record.Offset >= span.End || !yield(Entry{Record: record, Outcome: outcome}, nil) {
						return
					}
				}
			}
			rest.Start, stable = answer.Batches.Offset(), answer.Stable
		}
		readUnstable(ctx, client, topic, rest, stable, yield)
	}
}

// readUnstable yields a span that lies in or behind the oldest open transaction, which begins at
// stable. The broker does not say what is aborted there, so that is read from the markers.
func readUnstable(ctx context.Context, client *kgo.Client, topic string, span Span, stable int64, yield func(Entry, error) bool) {
	var ends markers
	for record, err := range Read(ctx, client, topic, span) {
		entry := Entry{Record: record}
		switch {
		case err != nil, !record.Attrs.IsTransactional():
		case record.Offset == stable: // so whoever wants only the first record pays for no search
			entry.Outcome = TxOpen
		default:
			if ends == nil {
				ends, err = readMarkers(ctx, client, topic, span)
			}
			entry.Outcome = ends.outcomeOf(record)
		}
		if !yield(entry, err) || err != nil {
			return
		}
	}
}

// markers is where each producer's transactions have ended, in the log's order.
type markers map[int64][]marker

type marker struct {
	offset  int64
	outcome Outcome
}

func (m markers) outcomeOf(record *kgo.Record) Outcome {
	own := m[record.ProducerID]
	i, _ := slices.BinarySearchFunc(own, record.Offset, func(m marker, offset int64) int { return cmp.Compare(m.offset, offset) })
	if i == len(own) {
		return TxOpen
	}
	return own[i].outcome
}

func readMarkers(ctx context.Context, client *kgo.Client, topic string, span Span) (markers, error) {
	found := markers{}
	for answer, err := range responses(ctx, client, topic, span, false) {
		if err != nil {
			return nil, err
		}
		for batches := answer.Batches; batches.More(); {
			if !batches.header().control {
				batches.skip()
				continue
			}
			records, err := batches.decode(true)
			if err != nil {
				return nil, err
			}
			for _, record := range records {
				found[record.ProducerID] = append(found[record.ProducerID], markerOf(record))
			}
		}
	}
	return found, nil
}

// markerOf reads a control record, whose key is a version and a type of two bytes each. The type 0 aborts.
func markerOf(record *kgo.Record) marker {
	if len(record.Key) >= 4 && binary.BigEndian.Uint16(record.Key[2:]) == 0 {
		return marker{offset: record.Offset, outcome: TxAborted}
	}
	return marker{offset: record.Offset, outcome: TxCommitted}
}

// maxTallyFetches bounds what a [Tally] costs.
const maxTallyFetches = 8

// Tally counts offsets that hold no committed record.
type Tally struct{ Markers, Aborted int64 }

// ReadTally counts in the beginning of a span, so there may be more. It decodes nothing,
// and stops at an open transaction, or after a fetch that has met none at all.
func ReadTally(ctx context.Context, client *kgo.Client, topic string, span Span) (tally Tally, err error) {
	fetches := 0
	for answer, err := range responses(ctx, client, topic, span, true) {
		if err != nil {
			return Tally{}, err
		}
		transactional := false
		for batches := answer.Batches; batches.More() && batches.Offset() < span.End; batches.skip() {
			header := batches.header()
			offsets := min(header.end, span.End) - max(header.first, batches.Offset())
			transactional = transactional || header.transactional
			if header.control {
				tally.Markers += max(offsets, 0)
			} else if batches.isAborted() {
				tally.Aborted += max(offsets, 0)
			}
		}
		if fetches++; !transactional || fetches == maxTallyFetches {
			break
		}
	}
	return tally, nil
}
