package worker

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/timer"
	"github.com/shareq-go/shareq/internal/wire"
)

// store writes the successors of jobs.
type store struct {
	client *kgo.Client
	timers *timer.Writer // nil without timers

	timerTopic, retryTopic, letterTopic *target
}

// target is a topic that the worker writes, and how that has been going.
type target struct {
	name     string
	failures prometheus.Counter
	batch    *semaphore.Weighted // held whole by a record that must travel alone

	mu       sync.Mutex
	err      error
	failedAt time.Time
}

const wholeBatch = math.MaxInt32

func (w *Worker) openStore() (*store, error) {
	client, err := kgo.NewClient(append(slices.Clone(w.kafka),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.AllowIdempotentProduceCancellation(),           // a second copy does less harm than a write that never returns
		kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), // by key, a job that is passed on would come straight back
		kgo.ProducerBatchMaxBytes(wire.MaxRecordBytes),
	)...)
	if err != nil {
		return nil, err
	}
	newTarget := func(name, label string) *target {
		return &target{name: name, failures: w.metrics.writeFailures.WithLabelValues(label), batch: semaphore.NewWeighted(wholeBatch)}
	}
	s := &store{
		client:      client,
		timerTopic:  newTarget(w.names.Timers, timersLabel),
		retryTopic:  newTarget(w.names.Retry, retryLabel),
		letterTopic: newTarget(w.cfg.DeadLetterTopic, deadLettersLabel),
	}
	if !w.cfg.DisableTimers {
		if s.timers, err = timer.NewWriter(w.kafka, w.names.Timers); err != nil {
			client.Close()
			return nil, err
		}
	}
	return s, nil
}

func (s *store) close() {
	if s.timers != nil {
		s.timers.Close()
	}
	s.client.Close()
}

func (s *store) setTimer(ctx context.Context, key string, due time.Time, isLease bool, job *wire.Copy) error {
	return s.timerTopic.note(s.timers.Set(ctx, timer.Timer{Key: key, Due: due, Lease: isLease, Record: job.Record(s.retryTopic.name)}))
}

func (s *store) deleteTimer(ctx context.Context, key string) error {
	return s.timerTopic.note(s.timers.Delete(ctx, key))
}

func (s *store) requeue(ctx context.Context, job *wire.Copy) error {
	_, err := s.produce(ctx, s.retryTopic, job.Record)
	return s.retryTopic.note(err)
}

// writeLetter writes a letter whole or, if it can never fit, as a pointer to its source.
func (s *store) writeLetter(ctx context.Context, letter *wire.Letter) (wire.Position, error) {
	at, err := s.produce(ctx, s.letterTopic, letter.Record)
	if errors.Is(err, kerr.MessageTooLarge) {
		pointer := *letter
		pointer.Pointer = true
		if at, err = s.produce(ctx, s.letterTopic, pointer.Record); errors.Is(err, kerr.MessageTooLarge) {
			err = errors.New("not even a letter without its payload fits; raise max.message.bytes")
		}
	}
	return at, s.letterTopic.note(err)
}

// produce writes one record. A broker refuses a batch whole, so a record is too
// large only if it is so alone.
func (s *store) produce(ctx context.Context, to *target, build func(topic string) *kgo.Record) (at wire.Position, err error) {
	for _, share := range []int64{1, wholeBatch} {
		if err := to.batch.Acquire(ctx, share); err != nil {
			return at, err
		}
		var record *kgo.Record
		record, err = s.client.ProduceSync(ctx, build(to.name)).First()
		to.batch.Release(share)
		if err == nil {
			return wire.PositionOf(record), nil
		}
		if errors.Is(err, kerr.RecordListTooLarge) { // larger than a segment
			err = errors.Join(kerr.MessageTooLarge, err)
		}
		if !errors.Is(err, kerr.MessageTooLarge) {
			break
		}
	}
	return at, err
}

// note records a write's result, and returns it with the topic's name.
func (t *target) note(err error) error {
	if err != nil {
		t.failures.Inc()
		remedy := ""
		if admin.Denied(err) {
			remedy = "; grant Write on it"
		}
		err = fmt.Errorf("cannot write to topic %q: %w%s", t.name, err, remedy)
	}
	if !errors.Is(err, kerr.MessageTooLarge) { // that is the job's fault, not the topic's
		t.mu.Lock()
		defer t.mu.Unlock()
		t.err, t.failedAt = err, time.Now()
	}
	return err
}

// problem returns the last write's error while that is recent. The job may have
// gone to another worker, and then no later write would clear it.
func (t *target) problem() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.failedAt) > letterRetry+2*writeTimeout {
		return nil
	}
	return t.err
}
