package runner

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/gate"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/timer"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/metrics"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

const wholeBatch = math.MaxInt32

// store is a claim.Store on Kafka. Each queue has its own, so that a topic which does not
// answer holds up no other queue's writes. It has connections only while it writes.
type store struct {
	writes   context.Context // ends when a drain gives up
	giveUp   context.CancelFunc
	deadline writeDeadline
	client   *kgo.Client
	closing  sync.Once

	// Leases have a writer, and so connections, of their own. Both are nil without timers.
	timers, leases *timer.Writer

	// These are nil without timers too.
	orders   *control.Writer
	statuses *partlog.Writer
	gates    *gate.Writer

	statusPartitions, gatePartitions int
	offeredBytes                     atomic.Int64
	usedGates                        signal // so they need an owner, whatever rules the worker has

	timerTopic, retryTopic, letterTopic, statusTopic, gateTopic *target
}

// target is a topic that the worker writes, and how that has been going.
type target struct {
	name   string
	failed func()
	batch  *semaphore.Weighted // held whole by a record that must travel alone

	mu       sync.Mutex
	err      error
	failedAt time.Time
}

func (r *Runner) openStore(values context.Context) (*store, error) {
	client, err := kgo.NewClient(append(slices.Clone(r.cfg.Kafka.Shared),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.AllowIdempotentProduceCancellation(),           // a second copy does less harm than a write that never returns
		kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), // by key, a job that is passed on would come straight back
		kgo.ProducerBatchMaxBytes(wire.MaxRecordBytes),
		kgo.ProducerLinger(0),
		kgo.MaxBufferedRecords(math.MaxInt32), // the memory budget is the limit, and no write may block
		kgo.MaxBufferedBytes(0),
	)...)
	if err != nil {
		return nil, err
	}
	newTarget := func(name string, label metrics.Target) *target {
		return &target{name: name, failed: func() { r.metrics.WriteFailed(label) }, batch: semaphore.NewWeighted(wholeBatch)}
	}
	s := &store{
		client:      client,
		usedGates:   newSignal(),
		timerTopic:  newTarget(r.cfg.Names.Timers, metrics.Timers),
		retryTopic:  newTarget(r.cfg.Names.Retry, metrics.Retry),
		letterTopic: newTarget(r.cfg.Names.DeadLetters, metrics.DeadLetters),
		statusTopic: newTarget(r.cfg.Names.Status, metrics.Status),
		gateTopic:   newTarget(r.cfg.Names.Gates, metrics.Gates),
	}
	s.writes, s.giveUp = context.WithCancel(values)
	if r.policy.Timers {
		if s.timers, err = timer.NewWriter(r.cfg.Kafka.Shared, r.cfg.Names.Timers); err == nil {
			s.leases, err = timer.NewWriter(r.cfg.Kafka.Shared, r.cfg.Names.Timers)
		}
		if err == nil {
			s.orders, err = control.NewWriter(r.cfg.Kafka.Shared, r.cfg.Names.Control)
		}
		if err == nil {
			s.statuses, err = partlog.NewWriter(r.cfg.Kafka.Shared, r.cfg.Names.Status)
		}
		if err == nil {
			s.gates, err = gate.NewWriter(r.cfg.Kafka.Shared, r.cfg.Names.Gates)
		}
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// close fails the writes that are under way, and all later ones.
func (s *store) close() {
	s.closing.Do(func() {
		s.giveUp()
		for _, writer := range []*timer.Writer{s.timers, s.leases} {
			if writer != nil {
				writer.Close()
			}
		}
		if s.orders != nil {
			s.orders.Close()
		}
		if s.statuses != nil {
			s.statuses.Close()
		}
		if s.gates != nil {
			s.gates.Close()
		}
		s.client.Close()
	})
}

func (s *store) problem() error {
	return errors.Join(s.timerTopic.problem(), s.retryTopic.problem(), s.letterTopic.problem(), s.statusTopic.problem(), s.gateTopic.problem())
}

// begin returns the context of one write, and the function that takes its result.
func (s *store) begin(to *target, done func(error)) (context.Context, func(error)) {
	return s.deadline.context(s.writes), func(err error) { done(to.note(err)) }
}

func (s *store) SetTimer(t timer.Timer, done func(error)) {
	ctx, done := s.begin(s.timerTopic, done)
	s.timers.SetAsync(ctx, t, done)
}

func (s *store) SetLease(t timer.Timer, done func(error)) {
	ctx, done := s.begin(s.timerTopic, done)
	s.leases.SetAsync(ctx, t, done)
}

func (s *store) DeleteLease(key string, done func(error)) {
	ctx, done := s.begin(s.timerTopic, done)
	s.leases.DeleteAsync(ctx, key, done)
}

func (s *store) Requeue(job *wire.Copy, done func(error)) {
	ctx, done := s.begin(s.retryTopic, done)
	s.produce(ctx, s.retryTopic, job.Record, func(_ wire.Position, err error) { done(err) })
}

// WriteLetter writes a letter whole or, if it can never fit, as a pointer to its source.
func (s *store) WriteLetter(letter *wire.Letter, done func(wire.Position, error)) {
	var at wire.Position
	ctx, finish := s.begin(s.letterTopic, func(err error) { done(at, err) })
	s.produce(ctx, s.letterTopic, letter.Record, func(written wire.Position, err error) {
		at = written
		if !errors.Is(err, kerr.MessageTooLarge) {
			finish(err)
			return
		}
		pointer := *letter
		pointer.Pointer = true
		s.produce(ctx, s.letterTopic, pointer.Record, func(written wire.Position, err error) {
			at = written
			if errors.Is(err, kerr.MessageTooLarge) {
				err = errors.New("not even a letter without its payload fits; raise max.message.bytes")
			}
			finish(err)
		})
	})
}

type recordBuilder func(topic string) *kgo.Record

// produce writes one record. A broker refuses a batch whole, so a record is too
// large only if it is so alone.
func (s *store) produce(ctx context.Context, to *target, build recordBuilder, done func(wire.Position, error)) {
	s.produceInBatch(ctx, to, 1, build, func(at wire.Position, err error) {
		if errors.Is(err, kerr.MessageTooLarge) {
			s.produceInBatch(ctx, to, wholeBatch, build, done)
		} else {
			done(at, err)
		}
	})
}

func (s *store) produceInBatch(ctx context.Context, to *target, places int64, build recordBuilder, done func(wire.Position, error)) {
	send := func() {
		s.client.Produce(ctx, build(to.name), func(record *kgo.Record, err error) {
			to.batch.Release(places)
			if errors.Is(err, kerr.RecordListTooLarge) { // larger than a segment
				err = errors.Join(kerr.MessageTooLarge, err)
			}
			done(wire.PositionOf(record), err)
		})
	}
	if places < wholeBatch && to.batch.TryAcquire(places) {
		send()
		return
	}
	go func() {
		if err := to.batch.Acquire(ctx, places); err != nil {
			done(wire.Position{}, err)
			return
		}
		send()
	}()
}

// note records a write's result, and returns it with the topic's name.
func (t *target) note(err error) error {
	if err != nil {
		t.failed()
		err = fmt.Errorf("cannot write to topic %q: %w", t.name, err)
		if _, hasRemedy := errors.AsType[*shareq.RemedyError](err); admin.Denied(err) && !hasRemedy {
			err = admin.Remedy(err, err.Error(), "grant Write on it")
		}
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
	if time.Since(t.failedAt) > policy.LetterRetry+2*writeTimeout {
		return nil
	}
	return t.err
}
