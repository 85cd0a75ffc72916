package letters

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/observe"
	"github.com/shareq-go/shareq/internal/topology"
)

// ErrNoTopic means that the queue has no dead-letter topic.
var ErrNoTopic = errors.New("there is no dead-letter topic")

// Store is the letters of one group. It is a [jobview.LetterSource].
type Store struct {
	queue  *observe.Queue
	census census
}

// New returns a store that has read nothing yet.
func New(q *observe.Queue) *Store {
	return &Store{queue: q, census: census{turn: semaphore.NewWeighted(1)}}
}

// Snapshot reads the ledgers, and notes where the letters end now.
func (s *Store) Snapshot(ctx context.Context) (*Snapshot, error) {
	q := s.queue
	if err := admin.CheckCluster(ctx, q.Client); err != nil {
		return nil, err
	}
	topics, err := letterTopics(ctx, q)
	if err != nil {
		return nil, err
	}
	v := &Snapshot{queue: q, census: &s.census, sources: sources{client: q.Client}}
	// The workers' topic comes last: their letter precedes its twin, so no twin is then seen alone.
	for _, topic := range topics {
		box, err := openMailbox(ctx, q, topic)
		if err != nil {
			return nil, err
		}
		v.boxes = append(v.boxes, box)
	}
	return v, nil
}

// counted returns a snapshot whose letters are in the census. It is empty if there is no topic.
func (s *Store) counted(ctx context.Context) (*Snapshot, error) {
	v, err := s.Snapshot(ctx)
	if errors.Is(err, ErrNoTopic) {
		return &Snapshot{queue: s.queue}, nil
	}
	if err != nil {
		return nil, err
	}
	return v, v.count(ctx)
}

// Count returns how many letters are pending, and how many of those have failed since a time.
func (s *Store) Count(ctx context.Context, since time.Time) (all, recent int64, err error) {
	v, err := s.counted(ctx)
	if err != nil {
		return 0, 0, err
	}
	for _, box := range v.boxes {
		counted := v.tallies[box.topic]
		all += counted.pending
		for _, span := range box.spans {
			for _, l := range counted.letters[span.Partition] {
				if l.failedAt >= since.UnixMicro() && box.has(counted, pending, span, &l) {
					recent++
				}
			}
		}
	}
	return all, recent, nil
}

// letterTopics returns the broker's dead-letter topics, and then the workers'.
func letterTopics(ctx context.Context, q *observe.Queue) ([]string, error) {
	var named, topics []string
	for _, group := range q.Names.ShareGroupNames() {
		settings, err := admin.GroupSettings(ctx, q.Client, group)
		if err != nil && !admin.Denied(err) {
			return nil, err
		}
		if topic := settings[brokerTopicSetting].Value; topic != "" && topic != q.Names.DeadLetters && !slices.Contains(named, topic) {
			named = append(named, topic)
		}
	}
	for _, topic := range append(named, q.Names.DeadLetters) {
		found, err := q.Exists(ctx, topic)
		if err != nil {
			return nil, err
		}
		if found || topic == q.Config.DeadLetterTopic {
			topics = append(topics, topic)
		}
	}
	if len(topics) == 0 {
		return nil, admin.Remedy(errors.Join(ErrNoTopic, kerr.UnknownTopicOrPartition), fmt.Sprintf("%v %q", ErrNoTopic, q.Names.DeadLetters),
			"name the one that the workers use, or create it with `shareq setup`")
	}
	return topics, nil
}

func openMailbox(ctx context.Context, q *observe.Queue, topic string) (*mailbox, error) {
	if _, err := q.CheckTopic(ctx, topic, kmsg.ACLOperationRead); err != nil {
		return nil, err
	}
	details, err := kadm.NewClient(q.Client).ListTopics(ctx, topic)
	if err = errors.Join(err, details.Error()); err != nil {
		return nil, fmt.Errorf("describe topic %q: %w", topic, err)
	}
	spans, err := kafkalog.Spans(ctx, q.Client, topic)
	if err != nil {
		return nil, err
	}
	box := &mailbox{topic: topic, spans: spans}
	box.ledger = &ledger{queue: q, topic: topology.Ledger(topic).Name, letterTopic: topic, topicID: details[topic].ID.String(), spans: spans}
	return box, box.ledger.load(ctx)
}
