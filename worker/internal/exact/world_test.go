package exact

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/registry"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/sim"
	"github.com/shareq-go/shareq/test/workload"
	"github.com/shareq-go/shareq/worker/internal/kinds"
	"github.com/shareq-go/shareq/worker/internal/metrics"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

// origin is when every world begins.
var origin = time.Date(2090, 1, 1, 0, 0, 0, 0, time.Local)

// world is one scenario as it unfolds.
type world struct {
	*sim.Scenario
	clock
	random  *rand.Rand
	history history

	// What all workers are set up with.
	names            topology.Set
	policy           policy.Policy
	kinds, fairKinds kinds.Table
	rules            wait.Rules
	stepped          map[string]bool
	tasks            workload.Tasks
	metrics          *metrics.Metrics

	topics map[string]*topic
	shared []*sharePartition // of the groups that workers fetch from
	waits  []*waits
	moved  map[*kgo.Record]bool // the records of an ordered queue
	passed map[*kgo.Record]bool // those of them that are signals, and are in the retry topic

	throttles map[*kgo.Record]wait.Throttle // what those records say

	processes []*process // by worker
	downUntil []time.Time
	started   int

	result   sim.Result
	repeats  map[uint32]int
	archived map[uint32]bool
	problems []error
}

func newWorld(s *sim.Scenario) *world {
	w := &world{
		Scenario: s, clock: clock{now: origin}, random: rand.New(rand.NewPCG(s.Seed, 1)), names: s.Names(),
		topics: map[string]*topic{}, moved: map[*kgo.Record]bool{}, passed: map[*kgo.Record]bool{}, repeats: map[uint32]int{}, archived: map[uint32]bool{},
		processes: make([]*process, s.Workers), downUntil: make([]time.Time, s.Workers), throttles: map[*kgo.Record]wait.Throttle{},
	}
	w.result = sim.Result{Hooked: map[uint32]bool{}, KnowsRepeats: true, Repeats: func(job uint32) int { return w.repeats[job] }}
	w.policy = policy.Policy{
		Timers: true, DeliveryLimit: deliveryLimit, Window: 2000, Lease: workload.Lease,
		Queue: w.names.Queue, Group: w.names.Group, KeepsLetters: true,
	}
	if s.SmallWindow {
		w.policy.Window = 8
	}
	mux := s.Mux(func(context.Context, shareq.Job[workload.Plan]) error { return nil }) // a [run] stands in for it
	w.tasks = workload.NewTasks(s.Tracked)
	w.metrics, w.rules, w.stepped = sharedMetrics, wait.NewRules(registry.Of(mux).Rules()), registry.Of(mux).Stepped()
	retry := shareq.RetryPolicy{MaxAttempts: workload.MaxAttempts}
	w.kinds = kinds.New(mux, retry, kinds.Queue{Ordered: s.Ordered}, w.metrics)
	w.fairKinds = kinds.New(mux, retry, kinds.Queue{Ordered: s.Ordered, Fair: true}, w.metrics)

	if queue := w.newTopic(w.names.Queue, sim.QueuePartitions); !s.Ordered {
		w.shared = w.newShareGroup(queue)
	}
	w.shared = append(w.shared, w.newShareGroup(w.newTopic(w.names.Retry, sim.OwnPartitions))...)
	for holds, name := range []string{wait.Timers: w.names.Timers, wait.Gates: w.names.Gates} {
		for _, l := range w.newTopic(name, sim.OwnPartitions).partitions {
			w.waits = append(w.waits, &waits{log: l, holds: wait.Topic(holds), bookmark: -1, sentBy: map[string]*owner{}})
		}
	}
	for _, name := range []string{w.names.Status, w.names.Control, w.names.DeadLetters} {
		w.newTopic(name, sim.OwnPartitions)
	}
	return w
}

var sharedMetrics = metrics.New("jobs", "jobs", nil)

// run lets the scenario unfold until all jobs have ended, and returns what went wrong. queue builds the jobs' records.
func (w *world) run(queue *shareq.Queue) (checker.Findings, error) {
	for worker := range w.Workers {
		w.startProcess(worker)
	}
	for _, r := range w.Requests {
		w.after(r.At, func() { w.request(r, queue) })
	}
	for _, f := range w.Faults {
		w.after(f.At, func() { w.strike(f) })
	}
	w.assignWaits()
	w.keepHouse()
	for w.runUntil(origin.Add(w.Busy() + tick)); len(w.problems) == 0 && !w.isQuiet(); w.runUntil(w.now.Add(time.Second)) {
		if w.now.Sub(origin) > w.Busy()+sim.Patience {
			w.problems = append(w.problems, sim.ErrUnfinished)
		}
	}
	if len(w.problems) > 0 || len(w.archived) > 0 {
		return checker.Findings{}, errors.Join(w.problems...)
	}
	w.result.Letters, w.result.Statuses = w.topics[w.names.DeadLetters].all(), w.topics[w.names.Status].all()
	w.result.Retries = w.topics[w.names.Retry].all()
	return w.Check(&w.result)
}

// keepHouse is what the brokers do in the background.
func (w *world) keepHouse() {
	w.after(tick, w.keepHouse)
	for _, s := range w.shared {
		s.takeBack(func(d *delivery) bool { return w.now.After(d.expires) })
	}
	if w.Compaction && w.random.IntN(20) == 0 {
		w.waits[w.random.IntN(len(w.waits))].compact(w.now.Add(-w.between(0, 10*time.Second)))
	}
}

func (w *world) isQuiet() bool {
	isBusy := func(p *process) bool { return !p.isDead && (len(p.slots.running) > 0 || !p.claims.Idle()) }
	if slices.ContainsFunc(w.processes, isBusy) || slices.ContainsFunc(w.shared, func(s *sharePartition) bool { return s.backlog() > 0 }) {
		return false
	}
	for _, partition := range w.waits {
		o := partition.owner
		if o == nil || o.isDead || o.machine == nil || o.read < o.end || o.underWay > 0 || o.machine.Len() > 0 || !o.mover.isIdle() {
			return false
		}
	}
	return !w.Ordered || len(w.moved) == len(w.topics[w.names.Queue].all())
}

func (w *world) between(least, most time.Duration) time.Duration {
	return workload.Between(w.random, least, most).Truncate(time.Microsecond)
}

func (w *world) latency() time.Duration { return w.between(100*time.Microsecond, 8*time.Millisecond) }

func (w *world) fail(format string, args ...any) {
	w.problems = append(w.problems, fmt.Errorf("at %v: "+format, append([]any{w.now.Sub(origin)}, args...)...))
}

func (w *world) planOf(value []byte) workload.Plan {
	p, err := sim.PlanOf(value)
	if err != nil {
		w.fail("a record holds no job: %v", err)
	}
	return p
}

// record enters an event in the ledger.
func (w *world) record(e workload.Event) {
	e.At = workload.Moment(w.now.UnixNano())
	w.result.Events = append(w.result.Events, e)
	w.history.noteEvent(w.now, e)
}

// excuse allows a job to finish once more.
func (w *world) excuse(job *kgo.Record, why string) {
	number := w.planOf(job.Value).Job
	w.repeats[number]++
	w.history.noteJob(w.now, number, "may be repeated: %s", why)
}

// noteArchived takes a record whose last delivery a fault has ended. That is past the guarantees, so the ledger is not checked.
func (w *world) noteArchived(job *kgo.Record) {
	w.archived[w.planOf(job.Value).Job] = true
}
