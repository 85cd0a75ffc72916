package outbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/produce"
)

const (
	// A round has so many rows at most, and ends at the row that passes so many bytes.
	roundRows, roundBytes = 2000, 8 << 20

	checkTimeout = 10 * time.Second
	roundTimeout = 30 * time.Second
	topicPause   = 3 * time.Second // after a failure, for which the other topics' rows flow
)

// round is one transaction. It adds to heldKeys those that another relay is ahead with.
// Its writes end with ctx. Its statements have a little longer, to delete what Kafka has confirmed.
func (r *relay) round(ctx context.Context, heldKeys map[int64]bool) (more bool, err error) {
	statements, stop := withGrace(ctx)
	defer stop()
	statements, cancel := context.WithTimeout(statements, roundTimeout)
	defer cancel()
	t, err := r.Dialect.begin(statements, r.DB)
	if err != nil {
		return false, err
	}
	defer t.end(statements)

	skip := skipped{topics: r.failingTopics(), keys: maps.Clone(heldKeys)}
	skip.addUnanswered(r.writes.review())
	rows, more, err := take(statements, t, skip, heldKeys)
	if err != nil {
		return false, err
	}
	r.writes.send(ctx, r.prepare(ctx, rows))

	var sent, refused []*row
	failures := map[string]error{}
	for _, row := range rows {
		switch {
		case row.err == nil:
			sent = append(sent, row)
		case produce.TooLarge(row.err) || errors.Is(row.err, errUnreadable):
			refused = append(refused, row)
		case failures[row.topic] == nil:
			failures[row.topic] = row.err
		}
	}
	if ctx.Err() == nil {
		r.noteFailures(failures)
	}
	if err := t.commit(statements, sent, refused); err != nil {
		return false, err
	}
	r.writes.forget(sent)
	r.metrics.relayed.Add(float64(len(sent)))
	for _, row := range refused {
		r.Logger.Error("a row of the outbox is set aside", "row", row.id, "topic", row.topic, "error", row.err)
	}
	return more, nil
}

// noteFailures pauses each topic that has failed. One with a hung broker goes on, for the sake of its other partitions.
func (r *relay) noteFailures(byTopic map[string]error) {
	for topic, err := range byTopic {
		if !errors.Is(err, errUnanswered) {
			r.reachable[topic] = false
			r.failedAt[topic] = time.Now()
		}
		r.fail("the outbox's jobs wait for their queue", fmt.Errorf("topic %q: %w", topic, err))
	}
}

// addUnanswered passes over rows that the client still has, and the later rows of their keys. It passes over
// the whole of a topic that has a round's worth of them, so that the client's buffer keeps room for the others.
func (s *skipped) addUnanswered(unanswered []row) {
	rows, bytes := map[string]int{}, map[string]int{}
	for _, r := range unanswered {
		rows[r.topic]++
		bytes[r.topic] += r.size
	}
	isFull := func(topic string) bool { return rows[topic] >= roundRows || bytes[topic] >= roundBytes }
	for topic := range rows {
		if isFull(topic) {
			s.topics = append(s.topics, topic)
		}
	}
	for _, r := range unanswered {
		switch {
		case isFull(r.topic):
		case r.keyHash.Valid:
			s.keys[r.keyHash.V] = true
		default:
			s.ids = append(s.ids, r.id)
		}
	}
}

// take locks and loads the rows that can be sent now.
func take(ctx context.Context, t table, skip skipped, heldKeys map[int64]bool) (rows []*row, more bool, err error) {
	locked, err := t.lock(ctx, skip, roundRows)
	if err != nil {
		return nil, false, err
	}
	ahead, err := t.firstOfOthers(ctx, skip, locked)
	if err != nil {
		return nil, false, err
	}
	bytes := 0
	for _, row := range locked {
		if first, held := ahead[row.keyHash.V]; held && row.keyHash.Valid && first < row.id {
			heldKeys[row.keyHash.V] = true
		} else if bytes < roundBytes {
			rows, bytes = append(rows, row), bytes+row.size
		}
	}
	if len(rows) > 0 {
		err = t.load(ctx, rows)
	}
	return rows, len(locked) == roundRows || bytes >= roundBytes, err
}

// prepare returns the rows that are to be written, by topic. It gives an error to each that cannot be.
func (r *relay) prepare(ctx context.Context, rows []*row) map[string][]outgoing {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	byTopic, blocked := map[string][]outgoing{}, map[string]error{}
	for _, row := range rows {
		if r.writes.confirmed(row) {
			continue
		}
		if blocked[row.topic] == nil && !r.reachable[row.topic] {
			// The client would wait for a missing topic, and the round with it.
			_, blocked[row.topic] = admin.CheckTopic(ctx, r.Client, row.topic)
			r.reachable[row.topic] = blocked[row.topic] == nil
		}
		if row.err = blocked[row.topic]; row.err != nil {
			continue
		}
		record, err := decode(row.topic, row.data)
		row.err = err
		if err == nil {
			byTopic[row.topic] = append(byTopic[row.topic], outgoing{row: row, record: record})
		} else if errors.Is(err, errNewerFormat) {
			blocked[row.topic] = err
		}
	}
	return byTopic
}
