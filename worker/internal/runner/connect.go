package runner

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/registry"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/worker/internal/backlog"
	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/homes"
	"github.com/shareq-go/shareq/worker/internal/intake"
	"github.com/shareq-go/shareq/worker/internal/orders"
	"github.com/shareq-go/shareq/worker/internal/prepare"
	"github.com/shareq-go/shareq/worker/internal/quarantine"
	"github.com/shareq-go/shareq/worker/internal/slots"
	"github.com/shareq-go/shareq/worker/internal/store"
	"github.com/shareq-go/shareq/worker/internal/usercode"
)

// Connect prepares Kafka, and makes all that depends on its answers. Handlers get the values of ctx.
func (r *Runner) Connect(ctx context.Context, clients Clients) error {
	r.startedAt = time.Now()
	found, err := r.prepare(ctx, clients)
	if err != nil {
		return err
	}
	usedGates := idle.NewSignal()
	r.store, err = store.Open(store.Config{
		Kafka: r.cfg.Kafka.Shared, Names: r.cfg.Names, Failed: r.metrics.WriteFailed, UsedGates: usedGates.Send,
		GatePartitions: found.layout.Gates, StatusPartitions: found.layout.Statuses,
	})
	if err != nil {
		return err
	}
	r.lasting, r.stopLasting = context.WithCancel(context.WithoutCancel(ctx))
	r.backlog = backlog.NewMeter(backlog.Config{
		Client: clients.Progress, Names: r.cfg.Names, Window: r.policy.Window, Log: r.cfg.Log, Metrics: r.metrics,
		Quiet: r.draining.Load, Paused: r.orders.QueuePaused,
	})
	opener := usercode.NewOpener(r.cfg.Keys, r.cfg.Log, r.metrics.KeyMissed)
	r.connectJobs(context.WithoutCancel(ctx), clients.Control, found.partitions, opener)
	r.backlog.LookForLosses(ctx)
	r.connectConsumers(clients, found.mayGetAborted)
	r.monitor = r.newMonitor(clients.Control)
	r.loops = append(r.loops, r.intake.Run, r.lists.Run, r.monitor.run, r.monitor.logEnds.Run, r.monitor.priority.run, r.logProblems)
	if !r.policy.Timers {
		return nil
	}
	if r.owners, err = r.newOwners(clients, found.layout, usedGates, opener); err != nil {
		return err
	}
	listener := orders.Listener{SetHalted: r.setHalted, Report: r.report, Review: func(changes wait.Changes) {
		r.executor.StopCancelled()
		r.owners.review(changes)
	}}
	r.loops = append(r.loops,
		func(ctx context.Context) { r.orders.Follow(ctx, listener) },
		func(ctx context.Context) { r.orders.ExpireMarks(ctx, func() bool { return r.owners.timers.Owns(0) }) })
	return nil
}

// prepared is what a runner has learnt of Kafka, beside its policy's limits.
type prepared struct {
	partitions    int // of the queue
	layout        orders.Layout
	mayGetAborted bool
}

func (r *Runner) prepare(ctx context.Context, clients Clients) (found prepared, err error) {
	cfg := &r.cfg
	queue := prepare.Queue{
		Client: clients.Control, Progress: clients.Progress, Names: cfg.Names, Log: cfg.Log, KeepStatus: r.kinds.LongestStatus(),
		DeadLetterTopic: cfg.DeadLetterTopic, DisableDeadLetters: cfg.DisableDeadLetters, DeliveryLimit: cfg.DeliveryLimit,
	}
	if found.partitions, err = queue.Topics(ctx); err != nil {
		return found, err
	}
	if r.policy.Timers {
		following := orders.Config{Kafka: cfg.Kafka.Shared, Client: clients.Control, Progress: clients.Progress, Follower: clients.Follower, Names: cfg.Names, Log: cfg.Log}
		if err := r.orders.Open(ctx, following); err != nil {
			return found, err
		}
		if found.layout, err = r.orders.AgreeOnLayout(ctx); err != nil {
			return found, err
		}
		if err := r.orders.Declare(ctx, registry.Of(cfg.Mux).Rules()); err != nil {
			return found, err
		}
	}
	limits, err := queue.Groups(ctx)
	if err != nil {
		return found, err
	}
	r.policy.DeliveryLimit, r.policy.Window, found.mayGetAborted = limits.Deliveries, limits.Window, limits.MayGetAborted
	return found, r.kinds.Complete(&r.policy)
}

// connectJobs makes the parts that a job passes from its fetch to its end.
func (r *Runner) connectJobs(values context.Context, client *kgo.Client, queuePartitions int, opener *usercode.Opener) {
	cfg, budget := &r.cfg, r.queue.Budget()
	r.suspects = quarantine.New(quarantine.Config{
		Lease: cfg.Lease, Slots: r.queue.Slots(), Budget: budget, Busy: cfg.Pool.Busy, Jitter: rand.Float64,
		Reserve: func(longestRun time.Duration) func() { return r.lists.ReserveForSuspects(longestRun) },
	})
	claims := claim.Config{
		Policy: &r.policy, Store: r.store, Orders: &r.orders, Budget: budget, Events: r.metrics, Log: cfg.Log, Worker: cfg.Worker,
		CallKey:         (&usercode.Keys{Slots: r.queue.Slots(), Opener: opener}).Call,
		QueuePartitions: func() int { return max(queuePartitions, r.owners.retention[0].Partitions()) },
		Suspects:        r.suspects.Count,
		Reopened:        func(c *claim.Claim) { r.lists.Reopened(c) },
		Changed:         r.claimsChanged,
		Expect:          r.queue.ExpectBack,
		VacantSlots:     r.queue.Vacant,
		Homes:           homes.New(homes.Config{Context: r.lasting, Client: client, Topic: cfg.Names.Gates, OnReadBack: r.metrics.ReadBack}),
	}
	if cfg.HandleDeadLetter != nil {
		claims.CallHook = usercode.Hook{Handle: cfg.HandleDeadLetter, Context: r.lasting, Log: cfg.Log, Failed: r.metrics.HookFailed, Opener: opener}.Call
	}
	r.claims = claim.NewManager(claims)
	r.lists = intake.NewLists(intake.ListsConfig{
		Policy: &r.policy, RetryTopic: cfg.Names.Retry, Fair: cfg.Fair, Kinds: r.kinds, Queue: r.queue, Claims: r.claims,
		Client: client, Log: cfg.Log, AddSuspect: r.suspects.Add, Changed: r.watch.Send,
	})
	r.intake = intake.New(intake.Config{
		Lists: r.lists, Pool: cfg.Pool.Pool, Scanner: r.scanner, Halted: r.orders.Halted,
		HasExpiring: r.hasExpiring, Delivered: r.backlog.NoteDelivered, WakeFetches: r.scheduler.Wake,
	})
	r.executor = slots.New(slots.Config{
		Slots: cfg.Pool.Slots, Lists: r.lists, Orders: &r.orders, Policy: &r.policy, Kinds: r.kinds,
		Mux: cfg.Mux, Opener: opener, Ordered: cfg.Names.Ordered, Metrics: r.metrics, Log: cfg.Log, Values: values,
	})
}

func (r *Runner) claimsChanged() {
	if r.lists.CheckCongestion() {
		r.intake.Wake()
	}
	r.scheduler.Wake()
	r.watch.Send()
}

// hasExpiring reports whether any jobs are to be fetched although they cannot start.
func (r *Runner) hasExpiring() bool {
	return r.owners != nil && slices.ContainsFunc(r.owners.retention, (*backlog.RetentionWatch).HasExpiring)
}

func (r *Runner) connectConsumers(clients Clients, mayGetAborted bool) {
	for _, group := range r.cfg.Names.JoinedGroups() {
		var yields func() bool
		if r.policy.Timers && group.Topic == r.cfg.Names.Queue && !r.cfg.AssignedOnly { // or nobody would fetch from its partitions
			yields = func() bool { return r.owners.gates.IsFull() }
		}
		deliver := r.intake.Deliver
		if mayGetAborted && group.Topic == r.cfg.Names.Queue {
			var filter func(context.Context)
			deliver, filter = r.intake.WithoutAborted(group.Topic)
			r.loops = append(r.loops, filter)
		}
		r.consumers = append(r.consumers, share.NewConsumer(share.Config{
			Kafka: r.cfg.Kafka.Shared, Control: clients.Control, Progress: clients.Progress, Group: group.Name, Topic: group.Topic,
			Window: r.policy.Window, AssignedOnly: r.cfg.AssignedOnly, Slotless: r.cfg.Fair && group.Topic == r.cfg.Names.Queue,
			Scheduler: r.scheduler, Yields: yields, Late: r.policy.Late, Deliver: deliver, Report: r.metrics.Acknowledged,
		}))
	}
}
