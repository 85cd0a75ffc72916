// Package produce writes records so that each one that fits its topic arrives. A
// broker refuses a batch whole, and kgo then fails all that wait for that partition,
// so "too large" says nothing about a record that was sent with others. And kgo refuses
// a topic that was deleted and created again, until it is told to forget the old one.
package produce

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Sender writes through a client. It is safe for concurrent use.
type Sender struct {
	client *kgo.Client

	// The client's options, which are slow to look up.
	manualFlushing bool
	batchLimit     func(topic string) int32
	bufferLimit    int64 // 0 for none
}

// NewSender returns a sender. The client stays the caller's to close.
func NewSender(client *kgo.Client) *Sender {
	return &Sender{
		client:         client,
		manualFlushing: client.OptValue(kgo.ManualFlushing) == true,
		batchLimit:     client.OptValue(kgo.ProducerBatchMaxBytesFn).(func(string) int32),
		bufferLimit:    client.OptValue(kgo.MaxBufferedBytes).(int64),
	}
}

// Send is ProduceSync, except that a record is too large only if it is so alone, and that
// a recreated topic is followed. It writes one topic after another. The results are in no order.
func (s *Sender) Send(ctx context.Context, records ...*kgo.Record) kgo.ProduceResults {
	return s.SendAndNotify(ctx, nil, records...)
}

// SendAndNotify is [Sender.Send] that also calls confirmed for each record as soon as Kafka has it,
// which may be long before a hung broker lets the call return. The function must not block.
func (s *Sender) SendAndNotify(ctx context.Context, confirmed func(*kgo.Record), records ...*kgo.Record) kgo.ProduceResults {
	if len(records) == 0 {
		return nil
	}
	name := records[0].Topic
	w := write{Sender: s, topic: topicOf(s.client, name), confirmed: confirmed}
	here := func(record *kgo.Record) bool { return record.Topic == name }
	elsewhere := func(record *kgo.Record) bool { return !here(record) }
	if !slices.ContainsFunc(records, elsewhere) {
		return w.send(ctx, records)
	}
	others := slices.DeleteFunc(slices.Clone(records), here)
	results := w.send(ctx, slices.DeleteFunc(slices.Clone(records), elsewhere))
	return append(results, s.SendAndNotify(ctx, confirmed, others...)...)
}

// write is one call's sending to one topic.
type write struct {
	*Sender
	topic     *topic
	confirmed func(*kgo.Record) // may be nil
}

func (w write) send(ctx context.Context, records []*kgo.Record) kgo.ProduceResults {
	release := w.topic.awaitTurns(ctx, 1)
	results, refused := w.try(ctx, records)
	release()
	if len(refused) == 0 {
		return results
	}
	defer w.topic.awaitTurns(ctx, all)()
	return append(results, w.sendInHalves(ctx, refused)...)
}

// try returns the results that stand, and the records that may fit a smaller batch.
func (w write) try(ctx context.Context, records []*kgo.Record) (results kgo.ProduceResults, refused []*kgo.Record) {
	answers := w.produce(ctx, records)
	results = answers[:0]
	for _, result := range answers {
		if TooLarge(result.Err) && w.CheckClientLimit(result.Record) == nil {
			refused = append(refused, result.Record)
		} else {
			results = append(results, result)
		}
	}
	return results, refused
}

func (w write) sendInHalves(ctx context.Context, records []*kgo.Record) kgo.ProduceResults {
	if len(records) == 1 {
		return w.produce(ctx, records)
	}
	var results kgo.ProduceResults
	for _, half := range [][]*kgo.Record{records[:len(records)/2], records[len(records)/2:]} {
		if len(half) > 1 {
			var settled kgo.ProduceResults
			settled, half = w.try(ctx, half)
			results = append(results, settled...)
		}
		if len(half) > 0 {
			results = append(results, w.sendInHalves(ctx, half)...)
		}
	}
	return results
}

// produceSync is kgo's where that will do. It tells of no record before the last has its
// answer, and with kgo.ManualFlushing it would wait for a flush that may never come.
func (w write) produceSync(ctx context.Context, records []*kgo.Record) kgo.ProduceResults {
	if !w.manualFlushing && w.confirmed == nil {
		return w.client.ProduceSync(ctx, records...)
	}
	answers := make(chan kgo.ProduceResult, len(records))
	answer := func(record *kgo.Record, err error) {
		if err == nil && w.confirmed != nil {
			w.confirmed(record)
		}
		answers <- kgo.ProduceResult{Record: record, Err: err}
	}
	for _, record := range records {
		w.client.Produce(ctx, record, answer)
	}
	// A flush lasts until the client has no record at all, so it is ended once these have their answers.
	flushing, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	go func() { _ = w.client.Flush(flushing) }()
	results := make(kgo.ProduceResults, len(records))
	for i := range results {
		results[i] = <-answers
	}
	return results
}
