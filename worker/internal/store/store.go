// Package store makes one queue's writes to Kafka, and knows how they have been going. Each queue has
// its own, so that a topic which does not answer holds up no other queue's writes. It has connections
// only while it writes, and no goroutine but those of its writers.
package store

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/produce"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/metrics"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

const (
	// maxOfferedBytes bounds the statuses on their way that no claim waits for, and so no budget counts.
	maxOfferedBytes = 2 << 20
	offerOverhead   = 1 << 10

	// failureLife is how long a failed write stays a problem. Its job may have gone to another
	// worker, and then no later write would clear it.
	failureLife = policy.LetterRetry + 2*writeTimeout
)

// Config is what a store needs. Its functions must not block.
type Config struct {
	Kafka []kgo.Opt
	Names topology.Set

	// The partitions that keys are spread over, in the topics in which each has a fixed place.
	GatePartitions, StatusPartitions int

	Failed    func(metrics.Target)
	UsedGates func()
}

// Store is a claim.Store on Kafka.
type Store struct {
	cfg          Config
	deadline     writeDeadline
	writers      [plan.Targets]*writer // nil for those that a worker without timers lacks
	offeredBytes atomic.Int64
}

// writer is the connection of one target.
type writer struct {
	*partlog.Writer
	topic      string
	label      metrics.Target
	partitions int

	mu       sync.Mutex
	err      error // of the last write
	failedAt time.Time
}

// Open returns a store that must be closed.
func Open(cfg Config) (*Store, error) {
	s, names := &Store{cfg: cfg}, cfg.Names
	for target, w := range map[plan.Target]*writer{
		plan.DeadLetters: {topic: names.DeadLetters, label: metrics.DeadLetters},
		plan.Retry:       {topic: names.Retry, label: metrics.Retry},
		plan.Timers:      {topic: names.Timers, label: metrics.Timers},
		plan.Leases:      {topic: names.Timers, label: metrics.Timers},
		plan.Gates:       {topic: names.Gates, label: metrics.Gates, partitions: cfg.GatePartitions},
		plan.Permits:     {topic: names.Gates, label: metrics.Gates},
		plan.Runs:        {topic: names.Gates, label: metrics.Gates},
		plan.Statuses:    {topic: names.Status, label: metrics.Status, partitions: cfg.StatusPartitions},
	} {
		if names.DisableTimers && target != plan.DeadLetters {
			continue
		}
		var err error
		if w.Writer, err = partlog.NewWriter(cfg.Kafka, w.topic); err != nil {
			s.Close()
			return nil, err
		}
		s.writers[target] = w
	}
	return s, nil
}

// Close fails the writes that are under way, and all later ones.
func (s *Store) Close() {
	for _, w := range s.writers {
		if w != nil {
			w.Close()
		}
	}
}

// Write implements claim.Store. A try that has not been sent within writeTimeout fails, and one that has
// been sent is waited for: kgo holds it through any outage, so a second try would land beside it. Only
// a dead letter is given up, since its job can wait as a timer, and a second letter runs nothing twice.
func (s *Store) Write(w *plan.Write, done func(wire.Position, error)) {
	to, at := s.writers[w.Target], new(wire.Position)
	isLastResort := w.Target == plan.DeadLetters && w.Smaller == nil
	finish := func(err error) {
		if isLastResort && produce.TooLarge(err) {
			err = fmt.Errorf("write to topic %q: not even a letter without its payload fits; raise max.message.bytes", to.topic)
		}
		done(*at, s.note(to, err))
	}
	write, err := w.Record.Encode(to.partitions)
	if err != nil {
		to.Refuse(err, finish)
		return
	}
	if w.Target == plan.Gates {
		s.cfg.UsedGates()
	}
	write.AwaitsAnswer, write.At, write.Done = w.Target != plan.DeadLetters, at, finish
	to.Start(s.deadline.context(), write)
}

// OfferStatus implements claim.Store.
func (s *Store) OfferStatus(record status.Record) (taken bool) {
	to := s.writers[plan.Statuses]
	write, _ := record.Encode(to.partitions) // a status always encodes
	bytes := int64(write.Size + offerOverhead)
	if s.offeredBytes.Add(bytes) > maxOfferedBytes {
		s.offeredBytes.Add(-bytes)
		return false
	}
	write.Done = func(err error) {
		s.offeredBytes.Add(-bytes)
		_ = s.note(to, err) // nothing waits for it
	}
	to.Start(s.deadline.context(), write)
	return true
}

// note records a write's result, and returns it with its remedy.
func (s *Store) note(to *writer, err error) error {
	if produce.TooLarge(err) { // that is the job's fault, not the topic's
		return err
	}
	if err != nil {
		s.cfg.Failed(to.label)
		err = fmt.Errorf("cannot %w", err)
		if _, hasRemedy := errors.AsType[*shareq.RemedyError](err); admin.Denied(err) && !hasRemedy {
			err = admin.Remedy(err, err.Error(), "grant Write on it")
		}
	}
	to.mu.Lock()
	defer to.mu.Unlock()
	to.err, to.failedAt = err, time.Now()
	return err
}

// Problem returns why some topic has lately taken no write, or nil.
func (s *Store) Problem() error {
	var problems []error
	for _, w := range s.writers {
		if w != nil {
			problems = append(problems, w.problem())
		}
	}
	return errors.Join(problems...)
}

func (w *writer) problem() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil && time.Since(w.failedAt) <= failureLife {
		return w.err
	}
	return w.Problem()
}
