package runner

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/gate"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/rule"
)

const (
	gatesPoll   = 30 * time.Second // between a worker's looks at whether others have used the gates
	backlogPoll = time.Second
)

func (r *Runner) hasRules() bool { return r.cfg.Names.Ordered || len(rule.Of(r.cfg.Mux)) > 0 }

// ownerMemory returns what each owner may use.
func (r *Runner) ownerMemory() int {
	if r.hasRules() {
		return max(r.cfg.OwnerMemory/2, 1)
	}
	return r.cfg.OwnerMemory
}

// prepareGates makes the topic if a rule needs it.
func (r *Runner) prepareGates(ctx context.Context, queuePartitions int) error {
	if !r.hasRules() {
		return nil
	}
	err := r.prepareOwnTopic(ctx, r.cfg.Names.GatesTopic(), queuePartitions)
	if err == nil {
		r.store.gatePartitions, err = admin.RequireTopic(ctx, r.control, r.cfg.Names.Gates)
	}
	if err == nil {
		err = admin.CheckGroupRead(ctx, r.control, r.cfg.Names.Gates)
	}
	if err == nil && r.cfg.Names.Ordered {
		_, err = admin.PrepareOrder(ctx, r.control, r.cfg.Names)
	}
	if err != nil {
		return fmt.Errorf("the queue is ordered or a task has a rule, so jobs wait at gates: %w", err)
	}
	return nil
}

func (r *Runner) newGateOwner() (*gate.Owner, error) {
	names := r.cfg.Names
	cfg := gate.OwnerConfig{
		Kafka: r.cfg.Kafka.Shared, Control: r.control, Owners: r.cfg.Queues, Topic: names.Gates, Group: names.Gates, Target: names.Retry,
		Rules:  gate.NewRules(rule.Of(r.cfg.Mux), slices.Collect(maps.Keys(r.kinds.known))),
		Logger: r.cfg.Log, Memory: r.ownerMemory(), Orders: &r.orders.view,
		SyncOrders: func(ctx context.Context) error {
			if r.orders.tail.Absent() == nil {
				return r.orders.tail.Sync(ctx, r.control)
			}
			return nil
		},
		AwaitBacklogs: func(ctx context.Context) error { return admin.AwaitBacklogs(ctx, r.control, names, backlogPoll) },
	}
	if names.Ordered {
		cfg.OrderedQueue = names.Queue
	}
	return gate.NewOwner(cfg)
}

// ownGates runs the owner until ctx ends. A worker without rules does so once the topic has been
// used, since the jobs of a removed rule may wait there. Until then it costs no connection.
func (r *Runner) ownGates(ctx context.Context) error {
	if r.hasRules() {
		return r.gateOwner.Run(ctx)
	}
	for !r.gatesAreUsed(ctx) {
		if !sleep(ctx, idle.Pause(gatesPoll)) {
			return nil
		}
	}
	if err := r.gateOwner.Run(ctx); err != nil {
		r.cfg.Log.Warn("jobs may wait at the gates of a removed rule, and this worker cannot let them through", "error", err)
	}
	return nil
}

func (r *Runner) gatesAreUsed(ctx context.Context) bool {
	if _, err := admin.CheckTopic(ctx, r.control, r.cfg.Names.Gates, kmsg.ACLOperationRead); err != nil {
		return false
	}
	spans, _ := kafkalog.Spans(ctx, r.control, r.cfg.Names.Gates) // or else the next look tells
	return slices.ContainsFunc(spans, func(span kafkalog.Span) bool { return span.End > 0 })
}

func (s *store) EnterGate(entry gate.Entry, done func(error)) {
	ctx, done := s.begin(s.gateTopic, done)
	s.gates.Enter(ctx, entry, s.gatePartitions, done)
}

func (s *store) ReturnPermit(r gate.Return, done func(error)) {
	ctx, done := s.begin(s.gateTopic, done)
	s.gates.Return(ctx, r, done)
}
