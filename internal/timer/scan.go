package timer

import (
	"context"
	"iter"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
)

// Entry is a timer and where it is stored.
type Entry struct {
	Timer
	Partition int32
	Offset    int64
}

// EntryOf reports false for a record that is no timer, or one that it cannot read.
func EntryOf(raw *kgo.Record) (Entry, bool) {
	t, err := decode(raw)
	return Entry{t, raw.Partition, raw.Offset}, err == nil
}

// Scan yields the live timers, in the order of the log, and leaves out those it
// cannot read. It reads each partition twice and keeps only an index of it. An
// error ends the sequence.
func Scan(ctx context.Context, client *kgo.Client, topic string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		spans, err := kafkalog.Spans(ctx, client, topic)
		if err != nil {
			yield(Entry{}, err)
			return
		}
		for _, span := range spans {
			for raw, err := range liveRecords(ctx, client, topic, span) {
				if err != nil {
					yield(Entry{}, err)
					return
				}
				if entry, ok := EntryOf(raw); ok && !yield(entry, nil) {
					return
				}
			}
		}
	}
}

func liveRecords(ctx context.Context, client *kgo.Client, topic string, span kafkalog.Span) iter.Seq2[*kgo.Record, error] {
	return func(yield func(*kgo.Record, error) bool) {
		live, err := readIndex(ctx, client, topic, span)
		if err != nil {
			yield(nil, err)
			return
		}
		// If compaction takes a record between the passes, its replacement lies past the span.
		for span.Start < span.End && live.Len() > 0 {
			for raw, err := range kafkalog.Read(ctx, client, topic, span) {
				if err != nil {
					yield(nil, err)
					return
				}
				id := idOf(raw.Key)
				if offset, ok := live.offset(id); ok && raw.Offset >= offset {
					live.remove(id)
					if !yield(raw, nil) || live.Len() == 0 {
						return
					}
				}
			}
			spans, err := kafkalog.Spans(ctx, client, topic)
			if err != nil {
				yield(nil, err)
				return
			}
			span.Start, span.End = span.End, spans[span.Partition].End
		}
	}
}

func readIndex(ctx context.Context, client *kgo.Client, topic string, span kafkalog.Span) (*index, error) {
	live := new(index)
	for raw, err := range kafkalog.Read(ctx, client, topic, span) {
		if err != nil {
			return nil, err
		}
		live.apply(raw)
	}
	return live, nil
}
