package outbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/produce"
)

const (
	// A round has so many rows at most, and ends at the row that passes so many bytes.
	roundRows, roundBytes = 2000, 8 << 20

	sendTimeout  = 10 * time.Second
	roundTimeout = 30 * time.Second
	topicPause   = 3 * time.Second // after a failure, for which the other topics' rows flow
)

// round is one transaction. It adds to skip the keys that another relay is ahead with.
func (r *relay) round(ctx context.Context, skip skipped) (more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel() // which rolls back
	t, err := r.Dialect.begin(ctx, r.DB)
	if err != nil {
		return false, err
	}
	rows, more, err := take(ctx, t, skip)
	if err != nil {
		return false, err
	}
	r.send(ctx, rows)

	var sent, refused []*row
	for _, row := range rows {
		switch {
		case row.err == nil:
			sent = append(sent, row)
		case produce.TooLarge(row.err) || errors.Is(row.err, errUnreadable):
			refused = append(refused, row)
			err = errors.Join(err, t.setAside(ctx, row))
		case !slices.Contains(r.failingTopics(), row.topic):
			r.reachable[row.topic], r.failedAt[row.topic] = false, time.Now()
			r.fail("the outbox's jobs wait for their queue", fmt.Errorf("topic %q: %w", row.topic, row.err))
		}
	}
	if err == nil {
		err = t.delete(ctx, sent)
	}
	if err == nil {
		err = t.tx.Commit()
	}
	if err != nil {
		return false, err
	}
	r.metrics.relayed.Add(float64(len(sent)))
	for _, row := range refused {
		r.Logger.Error("a row of the outbox is set aside", "row", row.id, "topic", row.topic, "error", row.err)
	}
	return more, nil
}

// take locks and loads the rows that can be sent now.
func take(ctx context.Context, t table, skip skipped) (rows []*row, more bool, err error) {
	locked, err := t.lock(ctx, skip)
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
			skip.keys[row.keyHash.V] = true
		} else if bytes < roundBytes {
			rows, bytes = append(rows, row), bytes+row.size
		}
	}
	if len(rows) > 0 {
		err = t.load(ctx, rows)
	}
	return rows, len(locked) == roundRows || bytes >= roundBytes, err
}

// send gives an error to each row that Kafka has not confirmed.
func (r *relay) send(ctx context.Context, rows []*row) {
	sending, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	var records []*kgo.Record
	byRecord, blocked := map[*kgo.Record]*row{}, map[string]error{}
	for _, row := range rows {
		if blocked[row.topic] == nil && !r.reachable[row.topic] {
			// The client would wait for a missing topic, and the other rows with it.
			_, blocked[row.topic] = admin.CheckTopic(sending, r.Client, row.topic)
			r.reachable[row.topic] = blocked[row.topic] == nil
		}
		if row.err = blocked[row.topic]; row.err != nil {
			continue
		}
		record, err := decode(row.topic, row.data)
		if row.err = err; err == nil {
			records, byRecord[record] = append(records, record), row
			row.err = context.DeadlineExceeded // until there is an answer
		} else if errors.Is(err, errNewerFormat) {
			blocked[row.topic] = err
		}
	}

	// kgo outwaits the context once a request is on the wire.
	answered := make(chan kgo.ProduceResults, 1)
	go func() { answered <- r.sender.Send(sending, records...) }()
	select {
	case results := <-answered:
		for _, result := range results {
			byRecord[result.Record].err = result.Err
		}
	case <-time.After(sendTimeout + time.Second):
	case <-ctx.Done():
	}
}
