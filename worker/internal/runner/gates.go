package runner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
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

// prepareRules makes the gates' topic if a rule needs it.
func (r *Runner) prepareRules(ctx context.Context, queuePartitions int) error {
	if !r.hasRules() {
		return nil
	}
	err := r.prepareGates(ctx, queuePartitions)
	if err == nil && r.cfg.Names.Ordered {
		_, err = admin.PrepareOrder(ctx, r.control, r.cfg.Names)
	}
	if err != nil {
		return fmt.Errorf("the queue is ordered or a task has a rule, so jobs wait at gates: %w", err)
	}
	return nil
}

// prepareGatesForBatch is for a worker without rules, which cannot know at its start that a batch will come.
func (r *Runner) prepareGatesForBatch(ctx context.Context) error {
	if r.store.gatePartitions.Load() > 0 {
		return nil
	}
	queuePartitions, err := admin.RequireTopic(ctx, r.control, r.cfg.Names.Queue)
	if err == nil {
		err = r.prepareGates(ctx, queuePartitions)
	}
	if err != nil {
		return fmt.Errorf("a job is part of a batch, which is counted at a gate: %w", err)
	}
	r.metBatch.send()
	return nil
}

func (r *Runner) prepareGates(ctx context.Context, queuePartitions int) error {
	if err := r.prepareOwnTopic(ctx, r.cfg.Names.GatesTopic(), queuePartitions); err != nil {
		return err
	}
	partitions, err := admin.RequireTopic(ctx, r.control, r.cfg.Names.Gates)
	if err == nil {
		err = admin.CheckGroupRead(ctx, r.control, r.cfg.Names.Gates)
	}
	if err == nil {
		r.store.gatePartitions.Store(int32(partitions))
	}
	return err
}

func (r *Runner) newGateOwner() (*gate.Owner, error) {
	names := r.cfg.Names
	cfg := gate.OwnerConfig{
		Kafka: r.cfg.Kafka.Shared, Control: r.control, Owners: r.cfg.Queues, Topic: names.Gates, Group: names.Gates, Target: names.Retry,
		Rules:  gate.NewRules(registry.Of(r.cfg.Mux).Rules()),
		Logger: r.cfg.Log, Memory: r.ownerMemory(), Orders: &r.orders.view, OnBatchDone: r.metrics.BatchDone,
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
// used, by a batch or a rule that was removed. Until then it costs no connection.
func (r *Runner) ownGates(ctx context.Context) error {
	if r.hasRules() {
		return r.gateOwner.Run(ctx)
	}
	for used := r.gatesAreUsed(ctx); !used; {
		select {
		case <-ctx.Done():
			return nil
		case <-r.metBatch:
			used = true
		case <-time.After(idle.Pause(gatesPoll)):
			used = r.gatesAreUsed(ctx)
		}
	}
	if err := r.gateOwner.Run(ctx); err != nil {
		r.cfg.Log.Warn("jobs may wait at gates, and this worker cannot let them through", "error", err)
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
	s.withGates(ctx, done, func(partitions int) { s.gates.Enter(ctx, entry, partitions, done) })
}

func (s *store) EndMember(end gate.MemberEnd, done func(error)) {
	ctx, done := s.begin(s.gateTopic, done)
	s.withGates(ctx, done, func(partitions int) { s.gates.EndMember(ctx, end, partitions, done) })
}

// withGates calls write once the topic is prepared, or else fail.
func (s *store) withGates(ctx context.Context, fail func(error), write func(partitions int)) {
	if partitions := s.gatePartitions.Load(); partitions > 0 {
		write(int(partitions))
		return
	}
	go func() {
		select {
		case <-ctx.Done():
			fail(ctx.Err())
		case prepared := <-s.prepareGates():
			if prepared.Err != nil {
				fail(prepared.Err)
				return
			}
			write(int(s.gatePartitions.Load()))
		}
	}()
}

func (s *store) ReturnPermit(r gate.Return, done func(error)) {
	ctx, done := s.begin(s.gateTopic, done)
	s.gates.Return(ctx, r, done)
}
