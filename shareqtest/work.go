package shareqtest

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/registry"
	"github.com/shareq-go/shareq/internal/runctx"
	"github.com/shareq-go/shareq/internal/steprun"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker"
)

// An idle worker sends several requests a second, which makes fake days slow. So it
// is stopped until shortly before it has work.
const (
	// idleCheck is no round time, at which a test may be about to enqueue.
	idleCheck  = 47*time.Second + 371*time.Millisecond
	startAhead = 20 * time.Second
	leastPause = time.Minute
)

const startPatience = 10 * time.Second

// Work runs a worker until the test ends or stop is called. It returns once that is ready, or has had ten seconds for it.
//
// With nothing to do for minutes, the worker is stopped, and a new one starts before the
// next job is due or when one is enqueued. One with Metrics is not, since that would
// reset them.
func (b *Broker) Work(cfg worker.Config, mux *shareq.Mux) (stop func()) {
	b.t.Helper()
	w, err := b.newProcess(cfg, mux)
	b.must(err)
	if cfg.DeadLetterTopic != "" {
		b.createTopic(cfg.DeadLetterTopic)
	}
	for _, q := range cfg.Queues {
		if q.Name != "" {
			b.Queue(q.Name)
		}
	}
	s := &supervisor{Broker: b, cfg: cfg, mux: mux}
	ctx, cancel := context.WithCancel(runctx.WithFailureReport(b.t.Context(), func(job *wire.Job, text string) {
		b.lastErrors.Store(jobKey{cfg.Group, job.ID, job.Source}, text)
	}))
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := s.run(ctx, w); err != nil {
			b.t.Error(err)
			b.fail(err)
		}
	}()
	stop = func() {
		cancel()
		<-done
	}
	b.t.Cleanup(stop)
	awaitStart(w, done)
	return stop
}

// awaitStart lets a test use what a worker stores as it starts, such as the names of its limits.
func awaitStart(w *process, ended <-chan struct{}) {
	for deadline := time.Now().Add(startPatience); w.Ready() != nil && time.Now().Before(deadline); {
		select {
		case <-ended:
			return
		case <-time.After(time.Millisecond):
		}
	}
}

// queuesOf returns the queues that a configuration names, or whose topics match it now.
func (b *Broker) queuesOf(ctx context.Context, cfg worker.Config) (queues []topology.Set, err error) {
	topics := []string{cfg.Queue}
	if len(cfg.Queues) > 0 {
		all, err := admin.ListTopics(ctx, b.client)
		if err != nil {
			return nil, err
		}
		topics = slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(topic string) bool {
			matchable := topology.MayBeQueue(topic) && topic != cfg.DeadLetterTopic
			return !slices.ContainsFunc(cfg.Queues, func(q worker.Queue) bool {
				return strings.TrimSpace(q.Name) == topic || (matchable && q.Pattern != nil && q.Pattern.MatchString(topic))
			})
		})
	}
	for _, topic := range topics {
		names := topology.For(topic, cfg.Group)
		names.DisableTimers = cfg.DisableTimers
		queues = append(queues, names)
	}
	return queues, nil
}

// supervisor runs one worker after another for one call of Work.
type supervisor struct {
	*Broker
	cfg worker.Config
	mux *shareq.Mux
}

func (s *supervisor) run(ctx context.Context, w *process) error {
	for {
		err := s.runUntilIdle(ctx, w)
		if w.close(); w.killed.Err() != nil {
			s.removeOwners(context.WithoutCancel(ctx))
		} else if err != nil {
			return err
		}
		s.awaitWork(ctx)
		select {
		case <-ctx.Done():
			return nil
		default:
		}
		if w, err = s.newProcess(s.cfg, s.mux); err != nil {
			return err
		}
	}
}

func (s *supervisor) runUntilIdle(ctx context.Context, w *process) error {
	ctx, cancel := context.WithCancel(steprun.WithCrasher(ctx, w.crashAtStep))
	defer cancel()
	defer context.AfterFunc(w.killed, cancel)()
	ended := make(chan error, 1)
	go func() { ended <- w.Run(ctx) }()
	for {
		select {
		case err := <-ended:
			return err
		case <-time.After(idleCheck):
			if s.cfg.Metrics == nil && s.idleFor(ctx) > startAhead+leastPause {
				cancel()
			}
		}
	}
}

// awaitWork returns when a worker is needed, or ctx ends.
func (s *supervisor) awaitWork(ctx context.Context) {
	for ctx.Err() == nil {
		changed := s.traffic.nextChange()
		pause := s.idleFor(ctx) - startAhead
		if pause <= 0 {
			return
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(pause):
		}
	}
}

// idleFor returns the time until the next timer, tick or turn at a gate. It is 0 if a job is queued
// or running, or if that cannot be told.
func (s *supervisor) idleFor(ctx context.Context) time.Duration {
	changed := s.traffic.nextChange()
	idle := time.Duration(math.MaxInt64)
	ctx = context.WithoutCancel(ctx) // a cancelled request would close a connection that the test uses
	queues, err := s.queuesOf(ctx, s.cfg)
	if err != nil {
		return 0
	}
	for _, names := range queues {
		idle = min(idle, s.untilFirstJob(ctx, names))
	}
	for _, periodic := range registry.Of(s.mux).Schedules {
		if tick := periodic.Next(time.Now().Add(-startAhead)); !tick.IsZero() { // one that has just passed may not have fired
			idle = min(idle, time.Until(tick))
		}
	}
	select {
	case <-changed: // a job may have moved between the looks
		return 0
	default:
		return max(idle, 0)
	}
}

func (s *supervisor) untilFirstJob(ctx context.Context, names topology.Set) time.Duration {
	first := time.Duration(math.MaxInt64)
	for _, group := range names.ShareGroups() {
		progress, err := admin.ReadProgress(ctx, s.client, group.Name, group.Topic)
		if err != nil {
			return 0
		}
		for _, p := range progress {
			if p.Backlog() > 0 {
				return 0
			}
		}
	}
	if names.DisableTimers {
		return first
	}
	cfg := wait.Config{Orders: s.readOrders(ctx, names), Rules: wait.NewRules(registry.Of(s.mux).Rules())}
	for holds, topic := range map[wait.Topic]string{wait.Timers: names.Timers, wait.Gates: names.Gates} {
		cfg.Topic = holds
		untilSend, err := waitlog.UntilNextSend(ctx, s.client, topic, cfg)
		if err != nil {
			return 0
		}
		first = min(first, untilSend)
	}
	return first
}

// readOrders returns an empty view if there is no control topic.
func (b *Broker) readOrders(ctx context.Context, names topology.Set) *control.View {
	view := new(control.View)
	for record, err := range kafkalog.Topic(ctx, b.client, names.Control) {
		if err == nil && record.Partition == control.Orders {
			view.Apply(record)
		}
	}
	return view
}
