package letters

import (
	"context"
	"fmt"
	"slices"
	"time"

	"encoding/json"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/observe"
	"github.com/shareq-go/shareq/internal/produce"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wire"
)

// ledgerVersion changes only if an older reader would go wrong. Readers skip fields that they do not know.
const ledgerVersion = 1

type event string

const (
	eventClaimed  event = "claimed"  // a replay is about to write these letters; a purge names none
	eventReplayed event = "replayed" // closes the claim that it names, if any
	eventReopened event = "reopened" // to be replayed once more
	eventPurged   event = "purged"
)

// entry is one record of a ledger, as JSON.
type entry struct {
	Version int    `json:"version"`
	Event   event  `json:"event"`
	TopicID string `json:"topic_id"` // a topic that is recreated uses the same offsets again
	Offsets runs   `json:"offsets,omitempty"`
	Claim   string `json:"claim,omitempty"`

	// Where a claim's jobs will be written: in this topic, at or after these offsets.
	Target     string          `json:"target,omitempty"`
	TargetEnds map[int32]int64 `json:"target_ends,omitempty"`

	writtenAt time.Time
}

// ledger says which letters of a dead-letter topic were replayed or purged. Kafka
// cannot change a record, so that is a log of its own, in a topic of one partition.
type ledger struct {
	queue *observe.Queue
	topic string

	// The dead-letter topic. No offset outside its spans is kept.
	letterTopic, topicID string
	spans                []kafkalog.Span

	next             int64
	replayed, purged offsetSet
	claims           []entry // those still open, oldest first

	// closedPurges has the claims of purges that are over. An entry that comes after that is void, since a replay may have begun.
	closedPurges map[string]bool
}

// load reads a ledger that may not exist yet.
func (l *ledger) load(ctx context.Context) error {
	l.replayed, l.purged, l.closedPurges = offsetSet{}, offsetSet{}, map[string]bool{}
	if found, err := l.queue.Exists(ctx, l.topic); !found {
		return err
	}
	return l.catchUp(ctx)
}

// prepare makes the ledger ready for writing.
func (l *ledger) prepare(ctx context.Context) error {
	found, err := l.queue.Exists(ctx, l.topic)
	if err == nil && !found {
		_, err = admin.CreateTopicFor(ctx, l.queue.Client, l.letterTopic, topology.Ledger(l.letterTopic), 1)
	}
	if err != nil {
		return err
	}
	partitions, err := admin.CheckTopic(ctx, l.queue.Client, l.topic, kmsg.ACLOperationRead, kmsg.ACLOperationWrite)
	if err == nil {
		err = CheckLedgerPartitions(l.topic, partitions)
	}
	return err
}

// CheckLedgerPartitions refuses a ledger's topic that has no one order.
func CheckLedgerPartitions(topic string, partitions int) error {
	if partitions > 1 {
		return admin.Remedy(nil, fmt.Sprintf("topic %q has %d partitions, but its order counts", topic, partitions), "create it again with one")
	}
	return nil
}

func (l *ledger) catchUp(ctx context.Context) error {
	spans, err := kafkalog.Spans(ctx, l.queue.Client, l.topic)
	if err != nil {
		return err
	}
	if len(spans) == 0 {
		return fmt.Errorf("topic %q has been deleted", l.topic)
	}
	unread := kafkalog.Span{Start: max(l.next, spans[0].Start), End: spans[0].End}
	for record, err := range kafkalog.Read(ctx, l.queue.Client, l.topic, unread) {
		if err != nil {
			return err
		}
		e := entry{writtenAt: record.Timestamp}
		if err = json.Unmarshal(record.Value, &e); err == nil {
			err = l.apply(e)
		}
		if err != nil {
			return fmt.Errorf("cannot tell which letters were replayed: record %s: %w", wire.PositionOf(record), err)
		}
		l.next = record.Offset + 1
	}
	return nil
}

func (l *ledger) apply(e entry) error {
	if e.Version != ledgerVersion {
		return fmt.Errorf("version %d is unknown; upgrade shareq", e.Version)
	}
	if e.TopicID != l.topicID {
		return nil
	}
	var change func(partition int32, offset int64)
	switch e.Event {
	case eventClaimed:
		l.claims = append(l.claims, e)
		return nil
	case eventReplayed:
		if slices.ContainsFunc(l.claims, func(open entry) bool { return open.Claim == e.Claim && len(open.Offsets) == 0 }) {
			l.closedPurges[e.Claim] = true
		}
		l.claims = slices.DeleteFunc(l.claims, func(open entry) bool { return open.Claim == e.Claim })
		change = l.replayed.add
	case eventReopened:
		change = l.replayed.remove
	case eventPurged:
		if l.closedPurges[e.Claim] {
			return nil
		}
		change = l.purged.add
	default:
		return fmt.Errorf("event %.20q is unknown; upgrade shareq", e.Event)
	}
	for partition, offset := range e.Offsets.within(l.bounds) {
		change(partition, offset)
	}
	return nil
}

func (l *ledger) bounds(partition int32) (start, end int64) {
	if partition < 0 || int(partition) >= len(l.spans) {
		return 0, 0
	}
	return l.spans[partition].Start, l.spans[partition].End
}

// write appends an entry, and reads up to it.
func (l *ledger) write(ctx context.Context, e entry) error {
	// An interruption must not part a change from its entry.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), observe.WriteTimeout)
	defer cancel()
	e.Version, e.TopicID = ledgerVersion, l.topicID
	value, err := json.Marshal(e)
	if err == nil {
		err = produce.NewSender(l.queue.Client).Send(ctx, &kgo.Record{Topic: l.topic, Value: value}).FirstErr()
	}
	if err != nil {
		return fmt.Errorf("write to topic %q: %w", l.topic, err)
	}
	return l.catchUp(ctx)
}

// marker writes one event for many letters, in entries of a bounded size.
type marker struct {
	ledger *ledger
	event  event

	offsets runs
	count   int
}

const markerBatch = 10_000

func (m *marker) add(ctx context.Context, partition int32, offset int64) error {
	if m.count == 0 {
		m.offsets = runs{}
	}
	m.offsets.add(partition, offset)
	if m.count++; m.count == markerBatch {
		return m.flush(ctx)
	}
	return nil
}

func (m *marker) flush(ctx context.Context) error {
	if m.count == 0 {
		return nil
	}
	err := m.ledger.write(ctx, entry{Event: m.event, Offsets: m.offsets})
	m.count = 0
	return err
}
