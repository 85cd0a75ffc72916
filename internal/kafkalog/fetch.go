package kafkalog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

const maxTries = 8

// errEmpty is a response with no error and no records, for an offset that the log has.
// It must not pass for the end of the log.
var errEmpty = errors.New("the broker sent no records, though the log goes on; " +
	"with tiered storage, its remote reads may be slow or over their quota")

// Fetch returns about maxBytes of stored batches from a position on, and at least
// one if there is any. It follows a leader that has moved.
func Fetch(ctx context.Context, client *kgo.Client, from wire.Position, maxBytes int32) (*Batches, error) {
	answer := fetch(ctx, client, from, Request{MaxBytes: maxBytes})
	return answer.Batches, answer.Err
}

// fetch sends a request, which has no parts yet, to the leader of one partition.
func fetch(ctx context.Context, client *kgo.Client, from wire.Position, req Request) (answer Answer) {
	err := retry(ctx, anyRecent, Retriable, func(maxAge time.Duration) error {
		leader, err := findLeader(ctx, client, from.Topic, from.Partition, maxAge)
		if err != nil {
			return err
		}
		req.Parts = []Part{{From: from, Leader: leader, MaxBytes: req.MaxBytes}}
		answer = req.Send(ctx, client)[0]
		return doubt(ctx, client, req, answer)
	})
	if err != nil {
		return Answer{Err: fmt.Errorf("read %s: %w", from, err)}
	}
	return answer
}

// doubt returns an answer's error, or why it is not to be believed that the answer has no records.
func doubt(ctx context.Context, client *kgo.Client, req Request, answer Answer) error {
	part := req.Parts[0]
	readable := answer.End
	if req.Committed {
		readable = answer.Stable
	}
	switch {
	case errors.Is(answer.Err, kerr.OffsetOutOfRange):
	case answer.Err != nil, answer.Batches.More():
		return answer.Err
	case part.From.Offset < readable: // compaction leaves no such gap: it keeps a log's last batch, even if that is empty
		return errEmpty
	case part.From.Offset < answer.End: // behind an open transaction
		return nil
	}
	// A leader that is cut off from the controller does not know that it has been replaced.
	if now, _ := findLeader(ctx, client, part.From.Topic, part.From.Partition, fresh); now.Succeeds(part.Leader) {
		return kerr.FencedLeaderEpoch
	}
	return answer.Err
}

// Retriable reports whether a read may succeed with fresh metadata or a new connection.
func Retriable(err error) bool {
	return kerr.IsRetriable(err) || kgo.IsRetryableBrokerErr(err) || errors.Is(err, errEmpty)
}
