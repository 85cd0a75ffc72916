package runner

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/registry"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/owner"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/backlog"
	"github.com/shareq-go/shareq/worker/internal/orders"
	"github.com/shareq-go/shareq/worker/internal/usercode"
)

// gatesPoll is the time between a worker's looks at whether others have used the gates.
const gatesPoll = 30 * time.Second

// owners is a worker's share in the upkeep of a queue: it sends due jobs from the timers and the
// gates, and saves old ones from retention. It stops as soon as a drain begins.
type owners struct {
	timers, gates *owner.Owner
	pacer         *owner.Pacer
	retention     []*backlog.RetentionWatch // the queue's, then the retry topic's

	needsGates   bool
	usedGates    idle.Signal // by this worker
	gatesAreUsed func(context.Context) bool
}

func (r *Runner) newOwners(clients Clients, layout orders.Layout, usedGates idle.Signal, opener *usercode.Opener) (_ *owners, err error) {
	cfg, names, registered := &r.cfg, r.cfg.Names, registry.Of(r.cfg.Mux)
	o := &owners{needsGates: names.Ordered || cfg.Fair || registered.UsesGates(), usedGates: usedGates}
	o.gatesAreUsed = func(ctx context.Context) bool {
		spans, _ := kafkalog.Spans(ctx, clients.Control, names.Gates) // or else the next look tells
		return slices.ContainsFunc(spans, func(span kafkalog.Span) bool { return span.End > 0 })
	}
	retries := &backlog.Retries{Client: clients.Progress, Names: names}
	o.pacer = owner.NewPacer(func(ctx context.Context) wait.Reading {
		reading := retries.Read(ctx)
		// Jobs that gather for a bulk handler need no slot, and make room for more.
		reading.Slots, reading.Idle = r.queue.Slots()+2*r.executor.Members(), r.queue.Idle()
		return reading
	})

	timers := owner.Config{
		Kafka: cfg.Kafka.Shared, Control: clients.Control, Owners: cfg.Queues, Target: names.Retry,
		Logger: cfg.Log, Orders: &r.orders, Pacer: o.pacer, Memory: cfg.OwnerMemory, Stepped: registered.Stepped(),
		StopGrace: cfg.ShutdownTimeout + cancelGrace + finishTimeout, // as long as a drain can take
	}
	if o.needsGates {
		timers.Memory = max(cfg.OwnerMemory/2, 1)
	}
	gates := timers
	timers.Holds, timers.Topic, timers.Group = wait.Timers, names.Timers, names.Timers
	timers.OnFire = r.metrics.TimerFired
	for _, schedule := range cfg.Periodic {
		timers.Periodic = append(timers.Periodic, periodic(schedule, opener))
	}
	gates.Holds, gates.Topic, gates.Group = wait.Gates, names.Gates, names.Gates
	gates.AwaitACLs = !o.needsGates // see runGates
	gates.Rules, gates.OnBatchDone = wait.NewRules(registered.Rules()), r.metrics.BatchDone
	gates.SyncOrders, gates.AwaitBacklogs = r.orders.Sync, r.orders.GatesWait().Await
	gates.AwaitSignals, gates.OnSignalDropped = r.orders.SignalsWait().Await, r.metrics.SignalDropped
	if gates.Spread = layout.Gates; names.Ordered {
		gates.OrderedQueue = names.Queue
	}
	if o.timers, err = owner.New(timers); err != nil {
		return nil, err
	}
	if o.gates, err = owner.New(gates); err != nil {
		return nil, err
	}

	for _, group := range names.ShareGroups() {
		w := &backlog.RetentionWatch{Client: clients.Progress, Group: group, Log: cfg.Log.With("topic", group.Topic), Fetch: o.gates.SetExpiring}
		if i := slices.Index(names.JoinedGroups(), group); i >= 0 {
			w.Fetch = func(before map[int32]int64) {
				r.consumers[i].SetExpiring(before)
				r.watch.Send() // a full worker must take partitions again
			}
		}
		o.retention = append(o.retention, w)
	}
	return o, nil
}

// periodic seals each tick if the worker has keys.
func periodic(s registry.Schedule, opener *usercode.Opener) owner.Periodic {
	return owner.Periodic{Name: s.Name, Next: s.Next, Record: func(ctx context.Context, tick time.Time) (_ *kgo.Record, ok bool) {
		job := &kgo.Record{Value: s.Value, Headers: []kgo.RecordHeader{{Key: wire.HeaderKind, Value: []byte(s.Kind)}}}
		if opener.Keys != nil {
			job.Headers = append(job.Headers, wire.SealedHeader())
			if job.Value, ok = opener.Seal(ctx, sealing.Subject{Kind: s.Kind}, s.Value); !ok {
				return nil, false
			}
		}
		return wait.ScheduledJob(job, wait.TickID(s.Name, tick), tick).Record(""), true
	}}
}

// start runs all parts until ctx ends.
func (o *owners) start(ctx context.Context, running *errgroup.Group) {
	running.Go(func() error { return o.timers.Run(ctx) })
	running.Go(func() error { return o.runGates(ctx) })
	for _, loop := range []func(context.Context){o.pacer.Run, o.retention[0].Run, o.retention[1].Run} {
		running.Go(func() error {
			loop(ctx)
			return nil
		})
	}
}

// runGates waits, in a worker without rules or steps, until the topic has been used: by a batch, or a rule
// that was removed. Until then it costs no connection. That may be days after the start, so a missing ACL then stops nothing else.
func (o *owners) runGates(ctx context.Context) error {
	for used := o.needsGates || o.gatesAreUsed(ctx); !used; {
		select {
		case <-ctx.Done():
			return nil
		case <-o.usedGates:
			used = true
		case <-time.After(idle.Pause(gatesPoll)):
			used = o.gatesAreUsed(ctx)
		}
	}
	return o.gates.Run(ctx)
}

func (o *owners) setHalted(halted bool) {
	o.timers.SetHalted(halted)
	o.gates.SetHalted(halted)
}

func (o *owners) review(changes wait.Changes) {
	o.timers.Review(changes)
	o.gates.Review(changes)
}

// joining returns why the owners could not yet take over from others, or nil.
func (o *owners) joining() error {
	switch {
	case !o.timers.InGroup():
		return errors.New("the worker is joining the timers' group")
	case o.needsGates && !o.gates.InGroup():
		return errors.New("the worker is joining the gates' group")
	}
	return nil
}
