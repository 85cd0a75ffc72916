package letters

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/jobview"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/observe"
	"github.com/shareq-go/shareq/internal/wire"
)

// ErrUnreadable is about one record that is not what its topic should hold. A
// listing yields it and goes on, and a change leaves that record alone.
var ErrUnreadable = errors.New("unreadable record")

// mailbox is one dead-letter topic, up to where it ended when it was opened.
type mailbox struct {
	topic  string
	spans  []kafkalog.Span
	ledger *ledger

	selected offsetSet // the letters that a change has counted; nil until it has
}

// Snapshot is the group's letters at one moment.
type Snapshot struct {
	queue   *observe.Queue
	census  *census
	boxes   []*mailbox
	sources sources
	tallies map[string]tally // nil until a broker's letter is met
}

// All yields the letters that pass the filter, oldest first in each partition. It keeps none. Any error but [ErrUnreadable] is the last.
func (v *Snapshot) All(ctx context.Context, filter *jobview.Filter) iter.Seq2[Letter, error] {
	return func(yield func(Letter, error) bool) {
		for _, box := range v.boxes {
			for letter, err := range v.scan(ctx, box, filter) {
				if !yield(letter, err) || err != nil && !errors.Is(err, ErrUnreadable) {
					return
				}
			}
		}
	}
}

// scan yields a mailbox's letters that pass the filter. Any error but ErrUnreadable is the last.
func (v *Snapshot) scan(ctx context.Context, box *mailbox, filter *jobview.Filter) iter.Seq2[Letter, error] {
	return func(yield func(Letter, error) bool) {
		for _, span := range box.spans {
			for span.Start < span.End && !box.wants(filter, span.Partition, span.Start) {
				span.Start++
			}
			for record, err := range kafkalog.Read(ctx, v.queue.Client, box.topic, span) {
				if err != nil {
					yield(Letter{}, err)
					return
				}
				if !box.wants(filter, record.Partition, record.Offset) {
					continue
				}
				letter, passes, err := v.sift(ctx, box, record, filter)
				if !passes {
					continue
				}
				if !yield(letter, err) || err != nil && !errors.Is(err, ErrUnreadable) {
					return
				}
			}
		}
	}
}

// wants applies what the ledger knows of a letter.
func (box *mailbox) wants(filter *jobview.Filter, partition int32, offset int64) bool {
	return (box.selected == nil || box.selected.has(partition, offset)) &&
		!box.ledger.purged.has(partition, offset) && allowsState(filter, box.ledger.replayed.has(partition, offset))
}

// sift reads a letter, and reports whether it passes the filter. One with an error does.
func (v *Snapshot) sift(ctx context.Context, box *mailbox, record *kgo.Record, filter *jobview.Filter) (letter Letter, passes bool, err error) {
	letter, ours, err := v.parse(ctx, record)
	letter.Replayed = box.ledger.replayed.has(record.Partition, record.Offset)
	if err == nil && (!ours || !filter.MatchesName(letter.State()) || (letter.ByBroker && filter.Causes != nil)) {
		return letter, false, nil
	}
	if err == nil && letter.Pointer && !letter.ByBroker {
		err = v.fetchPayload(ctx, &letter)
	}
	return letter, err != nil || filter.MatchesInAnyState(letter.State()), err // the headers come with the payload
}

// each is scan for a change, which passes over what it cannot read.
func (v *Snapshot) each(ctx context.Context, box *mailbox, filter *jobview.Filter, visit func(*Letter) error) error {
	for letter, err := range v.scan(ctx, box, filter) {
		if err == nil {
			err = visit(&letter)
		}
		if err != nil && !errors.Is(err, ErrUnreadable) {
			return err
		}
	}
	return nil
}

// Select shows take the letters that pass the filter, and narrows the snapshot to those that it
// takes. So a change takes no other, whatever happens before it reads them again.
func (v *Snapshot) Select(ctx context.Context, filter *jobview.Filter, take func(*Letter) bool) error {
	for _, box := range v.boxes {
		offsets := offsetSet{}
		err := v.each(ctx, box, filter, func(letter *Letter) error {
			if take(letter) {
				offsets.add(letter.Position.Partition, letter.Position.Offset)
			}
			return nil
		})
		if err != nil {
			return err
		}
		box.selected = offsets
	}
	return nil
}

// parse reads a worker's letter or a broker's. A twin is not ours: its worker's letter is.
func (v *Snapshot) parse(ctx context.Context, record *kgo.Record) (letter Letter, ours bool, err error) {
	letter.Position = wire.PositionOf(record)
	if letter.Letter, err = wire.ParseLetter(record); err == nil {
		return letter, letter.Queue == v.queue.Names.Queue && letter.Group == v.queue.Names.Group, nil
	}
	b, ok := parseBrokerLetter(record)
	if !ok {
		return letter, false, fmt.Errorf("%w %s: %w", ErrUnreadable, letter.Position, err)
	}
	if !b.isOf(v.queue.Names) {
		return letter, false, nil
	}
	if err := v.count(ctx); err != nil || v.tallies[record.Topic].twins.has(record.Partition, record.Offset) {
		return letter, false, err
	}
	source, err := v.sources.at(ctx, b.about)
	return b.complete(v.queue, record, source), true, err
}

func (v *Snapshot) count(ctx context.Context) (err error) {
	if v.tallies == nil {
		v.tallies, err = v.census.take(ctx, v.queue, v.boxes)
	}
	return err
}

func (v *Snapshot) fetchPayload(ctx context.Context, letter *Letter) error {
	source, err := v.sources.at(ctx, letter.Source)
	if source == nil {
		return err
	}
	same, err := kafkalog.IsSource(ctx, v.queue.Client, source, letter.Job)
	if same {
		letter.Key, letter.Value, letter.Headers, letter.Pointer = source.Key, source.Value, source.Headers, false
		atSource, _ := wire.ParseJob(source) // bad headers may be the very reason for the letter
		letter.Batch = atSource.Batch
	}
	return err
}
