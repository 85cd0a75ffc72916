// Package produce writes records so that each one that fits its topic arrives. A
// broker refuses a batch whole, and kgo then fails all that wait for that partition,
// so "too large" says nothing about a record that was sent with others.
package produce

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq/internal/wire"
)

const (
	allTurns = math.MaxInt32

	// maxTurnWait keeps a partition that does not answer from holding up sends to the others.
	maxTurnWait = 5 * time.Second
)

// TooLarge reports whether a batch was refused for its size, and so was not written.
func TooLarge(err error) bool {
	return errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)
}

// Sender writes through a client. It is safe for concurrent use.
type Sender struct {
	client *kgo.Client
	turns  *semaphore.Weighted // a send holds one, and all while it sends refused records again

	manualFlushing bool
}

// NewSender returns a sender. The client stays the caller's to close.
func NewSender(client *kgo.Client) *Sender {
	return &Sender{client: client, turns: semaphore.NewWeighted(allTurns), manualFlushing: client.OptValue(kgo.ManualFlushing) == true}
}

// Send is ProduceSync, except that a record is too large only if it is so alone.
// The results are in no order.
func (s *Sender) Send(ctx context.Context, records ...*kgo.Record) kgo.ProduceResults {
	release := s.awaitTurns(ctx, 1)
	results, refused := s.try(ctx, records)
	release()
	if len(refused) == 0 {
		return results
	}
	defer s.awaitTurns(ctx, allTurns)()
	return append(results, s.sendInHalves(ctx, refused)...)
}

// try returns the results that stand, and the records that may fit a smaller batch.
func (s *Sender) try(ctx context.Context, records []*kgo.Record) (results kgo.ProduceResults, refused []*kgo.Record) {
	all := s.produceSync(ctx, records)
	results = all[:0]
	for _, result := range all {
		if TooLarge(result.Err) && s.fitsClient(result.Record) {
			refused = append(refused, result.Record)
		} else {
			results = append(results, result)
		}
	}
	return results, refused
}

func (s *Sender) sendInHalves(ctx context.Context, records []*kgo.Record) kgo.ProduceResults {
	if len(records) == 1 {
		return s.produceSync(ctx, records)
	}
	var results kgo.ProduceResults
	for _, half := range [][]*kgo.Record{records[:len(records)/2], records[len(records)/2:]} {
		if len(half) > 1 {
			var settled kgo.ProduceResults
			settled, half = s.try(ctx, half)
			results = append(results, settled...)
		}
		if len(half) > 0 {
			results = append(results, s.sendInHalves(ctx, half)...)
		}
	}
	return results
}

// produceSync is kgo's, which with kgo.ManualFlushing would wait for a flush that may never come.
func (s *Sender) produceSync(ctx context.Context, records []*kgo.Record) kgo.ProduceResults {
	if !s.manualFlushing {
		return s.client.ProduceSync(ctx, records...)
	}
	answers := make(chan kgo.ProduceResult, len(records))
	for _, record := range records {
		s.client.Produce(ctx, record, func(record *kgo.Record, err error) { answers <- kgo.ProduceResult{Record: record, Err: err} })
	}
	// A flush lasts until the client has no record at all, so it is ended once these have their answers.
	flushing, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	go func() { _ = s.client.Flush(flushing) }()
	results := make(kgo.ProduceResults, len(records))
	for i := range results {
		results[i] = <-answers
	}
	return results
}

// fitsClient is false for a record that kgo refuses by itself, whatever is sent with it.
func (s *Sender) fitsClient(record *kgo.Record) bool {
	limit := s.client.OptValue(kgo.ProducerBatchMaxBytesFn).(func(string) int32)
	return wire.Size(record.Key, record.Value, record.Headers) < int(limit(record.Topic))
}

// awaitTurns returns without the turns if they take too long, or ctx ends.
func (s *Sender) awaitTurns(ctx context.Context, n int64) (release func()) {
	if !s.turns.TryAcquire(n) {
		ctx, cancel := context.WithTimeout(ctx, maxTurnWait)
		defer cancel()
		if s.turns.Acquire(ctx, n) != nil {
			return func() {}
		}
	}
	return func() { s.turns.Release(n) }
}
