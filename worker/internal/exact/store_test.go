package exact

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
)

const writeTimeout = 5 * time.Second

var (
	errTimedOut = errors.New("the write was not sent in time")
	errDenied   = errors.New("the write is denied")
)

// writer is one producer of a process. It keeps its records in order, and has one request in flight. Like
// kgo it holds that request through any outage, and connects again in its own time.
type writer struct {
	process *process
	topic   *topic

	queued   []*write
	inFlight bool
}

type write struct {
	record *kgo.Record
	done   func(wire.Position, error) // nil once it has been called
	isSent bool

	onArrival func() // may be nil
}

func (w *write) finish(at wire.Position, err error) {
	if done := w.done; done != nil {
		w.done = nil
		done(at, err)
	}
}

// start takes a record of a plan.
func (w *writer) start(record plan.Record, done func(wire.Position, error)) *write {
	p, partitions := w.process, len(w.topic.partitions)
	encoded, err := record.Encode(partitions)
	if err != nil {
		p.fail("cannot encode a record for %s: %v", w.topic.name, err)
	}
	raw := &kgo.Record{Key: encoded.Key, Partition: encoded.Partition, Timestamp: p.now.Truncate(time.Millisecond)}
	if encoded.Body != nil {
		raw.Value, raw.Headers = encoded.Body()
	}
	switch raw.Partition {
	case partlog.AnyPartition:
		raw.Partition = p.random.Int32N(int32(partitions))
	case partlog.KeyPartition:
		raw.Partition = partlog.PartitionOf(raw.Key, partitions)
	}
	if throttle, isThrottle := record.(wait.Throttle); isThrottle {
		p.throttles[raw] = throttle
	}
	started := &write{record: raw, done: done}
	w.queued = append(w.queued, started)
	p.soon(w.send)
	return started
}

func (w *writer) send() {
	p := w.process
	w.queued = slices.DeleteFunc(w.queued, func(queued *write) bool { return queued.done == nil })
	switch {
	case w.inFlight || len(w.queued) == 0:
		return
	case !p.isConnected() && !p.hangs: // a connection that hangs takes the bytes
		p.AfterFunc(p.between(tick, 3*time.Second), w.send)
		return
	}
	request := w.queued
	w.queued, w.inFlight = nil, true
	for _, sent := range request {
		sent.isSent = true
	}
	p.after(p.latency(), func() { w.arrive(request) })
}

// arrive is the broker's part, which goes on after the process has died.
func (w *writer) arrive(request []*write) {
	p := w.process
	switch {
	case !p.isConnected() && p.isDead:
	case !p.isConnected():
		p.after(p.between(tick, 5*time.Second), func() { w.arrive(request) })
	case w.topic.slowUntil.After(p.now):
		p.after(w.topic.slowUntil.Sub(p.now)+p.between(0, tick), func() { w.arrive(request) })
	case w.topic.deniedUntil.After(p.now):
		p.soon(func() { w.answer(request, make([]wire.Position, len(request)), errDenied) })
	default:
		var positions []wire.Position
		for _, sent := range request {
			positions = append(positions, p.append(w.topic, sent.record))
			if sent.onArrival != nil {
				sent.onArrival()
			}
		}
		p.soon(func() { w.answer(request, positions, nil) })
	}
}

func (w *writer) answer(request []*write, positions []wire.Position, err error) {
	if p := w.process; !p.isConnected() {
		p.AfterFunc(p.between(tick, 5*time.Second), func() { w.answer(request, positions, err) })
		return
	}
	w.inFlight = false
	for i, sent := range request {
		sent.finish(positions[i], err)
	}
	w.send()
}

// store is a [claim.Store].
type store map[plan.Target]*writer

func (p *process) newStore() store {
	s := store{}
	for target, name := range map[plan.Target]string{
		plan.Timers: p.names.Timers, plan.Leases: p.names.Timers, plan.Retry: p.names.Retry, plan.DeadLetters: p.names.DeadLetters,
		plan.Gates: p.names.Gates, plan.Permits: p.names.Gates, plan.Runs: p.names.Gates, plan.Statuses: p.names.Status,
	} {
		s[target] = &writer{process: p, topic: p.topics[name]}
	}
	return s
}

func (s store) Write(w *plan.Write, done func(wire.Position, error)) {
	to := s[w.Target]
	started := to.start(w.Record, done)
	to.process.AfterFunc(writeTimeout, func() {
		if !started.isSent || w.Target == plan.DeadLetters {
			started.finish(wire.Position{}, errTimedOut)
		}
	})
}

func (s store) OfferStatus(record status.Record) bool {
	s.Write(&plan.Write{Target: plan.Statuses, Record: &record}, func(wire.Position, error) {})
	return true
}
