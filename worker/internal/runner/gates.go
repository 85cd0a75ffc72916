package runner

import (
	"context"
	"slices"
	"time"

	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/gate"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/registry"
)

const (
	gatesPoll   = 30 * time.Second // between a worker's looks at whether others have used the gates
	backlogPoll = time.Second
)

func (r *Runner) hasRules() bool { return r.cfg.Names.Ordered || registry.Of(r.cfg.Mux).HasRules() }

// ownerMemory returns what each owner may use.
func (r *Runner) ownerMemory() int {
	if r.hasRules() {
		return max(r.cfg.OwnerMemory/2, 1)
	}
	return r.cfg.OwnerMemory
}

func (r *Runner) newGateOwner() (*gate.Owner, error) {
	names := r.cfg.Names
	cfg := gate.OwnerConfig{
		Kafka: r.cfg.Kafka.Shared, Control: r.control, Owners: r.cfg.Queues, Topic: names.Gates, Group: names.Gates, Target: names.Retry,
		Rules:  gate.NewRules(registry.Of(r.cfg.Mux).Rules()),
		Logger: r.cfg.Log, Memory: r.ownerMemory(), Orders: &r.orders.view, OnBatchDone: r.metrics.BatchDone,
		SyncOrders:    func(ctx context.Context) error { return r.orders.tail.Sync(ctx, r.control) },
		AwaitBacklogs: r.backlogWait(control.ForGates, 0, backlogPoll).Await,
	}
	if names.Ordered {
		cfg.OrderedQueue = names.Queue
	}
	return gate.NewOwner(cfg)
}

// ownGates runs the owner until ctx ends. A worker without rules does so once the topic has been
// used, by a batch or a rule that was removed. Until then it costs no connection.
func (r *Runner) ownGates(ctx context.Context) error {
	for used := r.hasRules() || r.gatesAreUsed(ctx); !used; {
		select {
		case <-ctx.Done():
			return nil
		case <-r.store.usedGates:
			used = true
		case <-time.After(idle.Pause(gatesPoll)):
			used = r.gatesAreUsed(ctx)
		}
	}
	return r.gateOwner.Run(ctx)
}

func (r *Runner) gatesAreUsed(ctx context.Context) bool {
	spans, _ := kafkalog.Spans(ctx, r.control, r.cfg.Names.Gates) // or else the next look tells
	return slices.ContainsFunc(spans, func(span kafkalog.Span) bool { return span.End > 0 })
}

func (s *store) EnterGate(entry gate.Entry, done func(error)) {
	ctx, done := s.begin(s.gateTopic, done)
	s.usedGates.send()
	s.gates.Enter(ctx, entry, s.gatePartitions, done)
}

func (s *store) EndMember(end gate.MemberEnd, done func(error)) {
	ctx, done := s.begin(s.gateTopic, done)
	s.usedGates.send()
	s.gates.EndMember(ctx, end, s.gatePartitions, done)
}

func (s *store) ReturnPermit(r gate.Return, done func(error)) {
	ctx, done := s.begin(s.gateTopic, done)
	s.gates.Return(ctx, r, done)
}
