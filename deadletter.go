package shareq

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/wire"
)

// Reason says why a job became a dead letter. Later releases may add reasons.
type Reason string

// The reasons for a dead letter.
const (
	ReasonPermanent     Reason = "permanent"      // the handler returned a Permanent error
	ReasonExhausted     Reason = "exhausted"      // the last attempt failed
	ReasonUndecodable   Reason = "undecodable"    // the value is not the task's arguments
	ReasonMalformed     Reason = "malformed"      // the record is unreadable or past a limit
	ReasonExpired       Reason = "expired"        // the deadline came before the next run could
	ReasonCrashed       Reason = "crashed"        // its worker died or lost touch with Kafka, even when it ran alone
	ReasonDeliveryLimit Reason = "delivery_limit" // the broker was about to archive it, or did
	ReasonWaitTooLong   Reason = "wait_too_long"  // a worker without timers cannot wait until it is due
	ReasonBadKey        Reason = "bad_key"        // the key or cost function of a rule panicked, or its key is too long
	ReasonBadCost       Reason = "bad_cost"       // its cost is negative, or more than the whole limit
	ReasonBadSeal       Reason = "bad_seal"       // its sealed bytes were changed, or moved from a job of another kind or tenant
)

// DeadLetter is a job that failed for good. Its Attempt is the number of attempts
// that were spent. The record does not keep MaxAttempts.
type DeadLetter struct {
	Message
	Group    string // the group that gave up on it
	Reason   Reason
	Error    string // at most 2 KiB of the last error
	FailedAt time.Time
	Position Position // in the dead-letter topic; zero if there is none

	// PayloadAtSource means that Key, Value and Headers are not the job's, which
	// did not fit in the letter and are in the record at Source.
	PayloadAtSource bool
}

// ParseDeadLetter reads a record of a dead-letter topic, for a consumer of your own.
func ParseDeadLetter(record *kgo.Record) (DeadLetter, error) {
	at := Position(wire.PositionOf(record))
	l, err := wire.ParseLetter(record)
	if err != nil {
		return DeadLetter{Position: at}, fmt.Errorf("shareq: dead letter %s: %w", at, err)
	}
	return DeadLetter{
		Message: Message{
			ID: l.ID, Kind: l.Kind, Queue: l.Queue, Key: l.Key, Value: l.Value, Headers: l.Headers,
			Attempt: l.Attempts, EnqueuedAt: l.EnqueuedAt, Deadline: l.Deadline, Source: Position(l.Source), TopicID: l.TopicID,
			Batch: Batch(l.Batch.View()),
		},
		Group: l.Group, Reason: Reason(l.Reason), Error: l.Seal().HideText(l.Error), FailedAt: l.FailedAt,
		Position: at, PayloadAtSource: l.Pointer,
	}, nil
}

// ReadDeadLetters yields the letters that a topic holds now, and fetches a payload
// that did not fit from its source while that still has it. An error about one
// record comes with that record's Position, and the reading goes on; any other
// error is the last. It opens no sealed letter; package inspect does.
func ReadDeadLetters(ctx context.Context, client *kgo.Client, topic string) iter.Seq2[DeadLetter, error] {
	return func(yield func(DeadLetter, error) bool) {
		for record, err := range kafkalog.Topic(ctx, client, topic) {
			if err != nil {
				yield(DeadLetter{}, fmt.Errorf("shareq: %w", withRemedy(err, "QUEUE", "Read")))
				return
			}
			letter, err := ParseDeadLetter(record)
			if letter.PayloadAtSource {
				err = letter.fetchPayload(ctx, client)
			}
			if !yield(letter, err) {
				return
			}
		}
	}
}

func (l *DeadLetter) fetchPayload(ctx context.Context, client *kgo.Client) error {
	source, err := kafkalog.At(ctx, client, wire.Position(l.Source))
	same := false
	if err == nil {
		same, err = kafkalog.IsSource(ctx, client, source, wire.Job{ID: l.ID, TopicID: l.TopicID, EnqueuedAt: l.EnqueuedAt, Source: wire.Position(l.Source)})
	}
	if err != nil && !errors.Is(err, kafkalog.ErrGone) {
		return fmt.Errorf("shareq: dead letter %s: %w", l.Position, err)
	}
	if same {
		l.Key, l.Value, l.Headers, l.PayloadAtSource = source.Key, source.Value, source.Headers, false
	}
	return nil
}
