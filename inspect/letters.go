package inspect

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wire"
)

// ErrUnreadable is about one record that is not what its topic should hold. A
// listing yields it and goes on, and a change leaves that record alone.
var ErrUnreadable = errors.New("unreadable record")

var errNoLetterTopic = errors.New("there is no dead-letter topic")

// Letter is a dead letter and what has become of it. PayloadAtSource is set only
// if the source record is gone as well.
type Letter struct {
	shareq.DeadLetter
	Replayed bool
	ByBroker bool // Kafka wrote it, and no worker did

	// LastCheckpoint is where a replay resumes. It is nil if the handler stored none.
	LastCheckpoint json.RawMessage
}

// storedLetter is a letter with what only a replay needs of it.
type storedLetter struct {
	Letter
	unknown []kgo.RecordHeader // see wire.Copy
}

// DeadLetters yields the group's letters, oldest first in each partition. It reads
// the dead-letter topic, and the one to which the broker writes the group's, if any.
// Any error but [ErrUnreadable] is the last.
func (in *Inspector) DeadLetters(ctx context.Context, filter Filter) iter.Seq2[Letter, error] {
	return func(yield func(Letter, error) bool) {
		view, err := in.viewLettersFor(ctx, filter)
		if err != nil {
			yield(Letter{}, err)
			return
		}
		for _, box := range view.boxes {
			for letter, err := range view.scan(ctx, box, filter) {
				if !yield(letter.Letter, err) || err != nil && !errors.Is(err, ErrUnreadable) {
					return
				}
			}
		}
	}
}

// mailbox is one dead-letter topic, up to where it ended when it was opened.
type mailbox struct {
	topic  string
	spans  []kafkalog.Span
	ledger *ledger

	selected offsetSet // the letters that a change has counted; nil until it has
}

// letterView is the group's letters at one moment.
type letterView struct {
	in      *Inspector
	boxes   []*mailbox
	sources sources
	tallies map[string]tally // nil until a broker's letter is met
}

func (in *Inspector) viewLettersFor(ctx context.Context, filter Filter) (*letterView, error) {
	if filter.Wait != WaitAny {
		return nil, errors.New("dead letters cannot be filtered by what a timer waits for")
	}
	return in.viewLetters(ctx)
}

func (in *Inspector) viewLetters(ctx context.Context) (*letterView, error) {
	if err := admin.CheckCluster(ctx, in.client); err != nil {
		return nil, err
	}
	topics, err := in.letterTopics(ctx)
	if err != nil {
		return nil, err
	}
	view := &letterView{in: in, sources: sources{client: in.client}}
	// The workers' topic comes last: their letter precedes its twin, so no twin is then seen alone.
	for _, topic := range topics {
		box, err := in.openMailbox(ctx, topic)
		if err != nil {
			return nil, err
		}
		view.boxes = append(view.boxes, box)
	}
	return view, nil
}

// letterTopics returns the broker's dead-letter topics, and then the workers'.
func (in *Inspector) letterTopics(ctx context.Context) ([]string, error) {
	var named, topics []string
	for _, group := range in.names.ShareGroupNames() {
		settings, err := admin.GroupSettings(ctx, in.client, group)
		if err != nil && !admin.Denied(err) {
			return nil, err
		}
		if topic := settings[brokerTopicSetting].Value; topic != "" && topic != in.names.DeadLetters && !slices.Contains(named, topic) {
			named = append(named, topic)
		}
	}
	for _, topic := range append(named, in.names.DeadLetters) {
		found, err := in.exists(ctx, topic)
		if err != nil {
			return nil, err
		}
		if found || topic == in.cfg.DeadLetterTopic {
			topics = append(topics, topic)
		}
	}
	if len(topics) == 0 {
		return nil, admin.Remedy(errors.Join(errNoLetterTopic, kerr.UnknownTopicOrPartition), fmt.Sprintf("%v %q", errNoLetterTopic, in.names.DeadLetters),
			"name the one that the workers use, or create it with `shareq setup`")
	}
	return topics, nil
}

func (in *Inspector) openMailbox(ctx context.Context, topic string) (*mailbox, error) {
	if _, err := in.checkTopic(ctx, topic, kmsg.ACLOperationRead); err != nil {
		return nil, err
	}
	details, err := kadm.NewClient(in.client).ListTopics(ctx, topic)
	if err = errors.Join(err, details.Error()); err != nil {
		return nil, fmt.Errorf("describe topic %q: %w", topic, err)
	}
	spans, err := kafkalog.Spans(ctx, in.client, topic)
	if err != nil {
		return nil, err
	}
	box := &mailbox{topic: topic, spans: spans}
	box.ledger = &ledger{in: in, topic: topology.Ledger(topic).Name, letterTopic: topic, topicID: details[topic].ID.String(), spans: spans}
	return box, box.ledger.load(ctx)
}

// scan yields a mailbox's letters that pass the filter. Any error but ErrUnreadable is the last.
func (v *letterView) scan(ctx context.Context, box *mailbox, filter Filter) iter.Seq2[storedLetter, error] {
	return func(yield func(storedLetter, error) bool) {
		for _, span := range box.spans {
			for span.Start < span.End && !box.wants(filter, span.Partition, span.Start) {
				span.Start++
			}
			for record, err := range kafkalog.Read(ctx, v.in.client, box.topic, span) {
				if err != nil {
					yield(storedLetter{}, err)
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
func (box *mailbox) wants(filter Filter, partition int32, offset int64) bool {
	return (box.selected == nil || box.selected.has(partition, offset)) &&
		!box.ledger.purged.has(partition, offset) && filter.allowsState(box.ledger.replayed.has(partition, offset))
}

// sift reads a letter, and reports whether it passes the filter. One with an error does.
func (v *letterView) sift(ctx context.Context, box *mailbox, record *kgo.Record, filter Filter) (letter storedLetter, passes bool, err error) {
	letter, ours, err := v.parse(ctx, record)
	letter.Replayed = box.ledger.replayed.has(record.Partition, record.Offset)
	if err == nil && (!ours || !filter.matchesLetter(&letter.Letter)) {
		return letter, false, nil
	}
	if err == nil && letter.PayloadAtSource && !letter.ByBroker {
		err = v.fetchPayload(ctx, &letter.Letter)
	}
	return letter, err != nil || filter.matchesHeaders(&letter.Message), err // the headers come with the payload
}

// each is scan for a change, which passes over what it cannot read.
func (v *letterView) each(ctx context.Context, box *mailbox, filter Filter, visit func(*storedLetter) error) error {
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

// selectLetters counts the letters that pass the filter, and narrows the view to those that
// a change may take. So it takes no other, whatever happens before it reads them again.
func (v *letterView) selectLetters(ctx context.Context, filter Filter, may func(*storedLetter) bool) (ChangeResult, Selection, error) {
	var result ChangeResult
	var selection Selection
	for _, box := range v.boxes {
		offsets := offsetSet{}
		err := v.each(ctx, box, filter, func(letter *storedLetter) error {
			result.Matched++
			if may(letter) {
				offsets.add(letter.Position.Partition, letter.Position.Offset)
				selection.add(letter.Kind, letter.FailedAt)
			} else {
				result.Skipped++
			}
			return nil
		})
		if err != nil {
			return result, selection, err
		}
		box.selected = offsets
	}
	return result, selection, nil
}

// parse reads a worker's letter or a broker's. A twin is not ours: its worker's letter is.
func (v *letterView) parse(ctx context.Context, record *kgo.Record) (letter storedLetter, ours bool, err error) {
	if letter.DeadLetter, err = shareq.ParseDeadLetter(record); err == nil {
		stored, _ := wire.ParseLetter(record) // it has just been read without an error
		letter.unknown, letter.LastCheckpoint = stored.Unknown, checkpointOf(stored.Job)
		return letter, letter.Queue == v.in.names.Queue && letter.Group == v.in.names.Group, nil
	}
	b, ok := parseBrokerLetter(record)
	if !ok {
		return letter, false, fmt.Errorf("%w %s: %w", ErrUnreadable, letter.Position, errors.Unwrap(err))
	}
	if !v.in.ownsBrokerLetter(b) {
		return letter, false, nil
	}
	if err := v.count(ctx); err != nil || v.tallies[record.Topic].twins.has(record.Partition, record.Offset) {
		return letter, false, err
	}
	source, err := v.sources.at(ctx, b.about)
	return v.in.completeBrokerLetter(b, record, source), true, err
}

func (v *letterView) count(ctx context.Context) (err error) {
	if v.tallies == nil {
		v.tallies, err = v.in.takeCensus(ctx, v.boxes)
	}
	return err
}

func (v *letterView) fetchPayload(ctx context.Context, letter *Letter) error {
	source, err := v.sources.at(ctx, wire.Position(letter.Source))
	if source == nil {
		return err
	}
	job := wire.Job{ID: letter.ID, TopicID: letter.TopicID, EnqueuedAt: letter.EnqueuedAt, Source: wire.Position(letter.Source)}
	same, err := kafkalog.IsSource(ctx, v.in.client, source, job)
	if same {
		letter.Key, letter.Value, letter.Headers, letter.PayloadAtSource = source.Key, source.Value, source.Headers, false
	}
	return err
}

// prepareChange readies the ledgers and purges the twins, which would pass for
// letters of their own once the workers' letters are gone.
func (v *letterView) prepareChange(ctx context.Context) error {
	for _, box := range v.boxes {
		if err := box.ledger.prepare(ctx); err != nil {
			return err
		}
		twins, mark := v.tallies[box.topic].twins, marker{ledger: box.ledger, event: eventPurged}
		for _, span := range box.spans {
			for offset := span.Start; len(twins) > 0 && offset < span.End; offset++ {
				if twins.has(span.Partition, offset) && !box.ledger.purged.has(span.Partition, offset) {
					if err := mark.add(ctx, span.Partition, offset); err != nil {
						return err
					}
				}
			}
		}
		if err := mark.flush(ctx); err != nil {
			return err
		}
	}
	return nil
}

// mark writes an event for each letter that passes the filter.
func (v *letterView) mark(ctx context.Context, filter Filter, e event, written func(count int)) error {
	for _, box := range v.boxes {
		mark := marker{ledger: box.ledger, event: e, written: written}
		err := v.each(ctx, box, filter, func(l *storedLetter) error { return mark.add(ctx, l.Position.Partition, l.Position.Offset) })
		if err != nil {
			return err
		}
		if err := mark.flush(ctx); err != nil {
			return err
		}
	}
	return nil
}
