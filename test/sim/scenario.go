package sim

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/workload"
)

// Partitions of the queue, and of the topics that its workers keep.
const (
	QueuePartitions = 3
	OwnPartitions   = 2
)

// Scenario is all that a seed decides. Each feature and each kind of fault is on or off by
// chance, so that mixtures come up which nobody would have thought of.
type Scenario struct {
	Seed    uint64
	Workers int
	Slots   int // of each worker

	Ordered     bool // the queue is
	Tracked     bool // every job has a status
	SharedIDs   bool // the jobs of a unique or debounced key have one id
	Hook        bool // workers have a HandleDeadLetter, which fails now and then
	SmallWindow bool // so that a slow job soon holds up its partition
	Snapshots   bool // owners take one every few seconds; only the exact layer can make them
	Compaction  bool
	Steps       bool // some jobs have
	Tenancy
	Sealing

	Requests []Request // by time
	Faults   []Fault   // by time
	// Strictness is what the checker can ask in spite of the faults.
	Strictness checker.Strictness

	before map[uint32]uint32 // the job before each later link of a chain
	uses   []string          // the features of the load, for a reader
}

// roomySlots are more than any load needs.
const roomySlots = 200

// Draw returns the scenario of a seed.
func Draw(seed uint64) *Scenario {
	s := DrawWithoutTenancy(seed)
	s.drawTenancy(rand.New(rand.NewPCG(seed, 2)))
	s.drawSealing(rand.New(rand.NewPCG(seed, 3)))
	s.delaySignals(rand.New(rand.NewPCG(seed, 5)))
	s.aimFaults(rand.New(rand.NewPCG(seed, 4)))
	return s
}

// DrawWithoutTenancy returns it with none of the features of [Tenancy] and [Sealing].
func DrawWithoutTenancy(seed uint64) *Scenario {
	random := rand.New(rand.NewPCG(seed, 0))
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	s := &Scenario{
		Seed: seed, Workers: 2 + random.IntN(2), Slots: []int{2, 6, roomySlots, roomySlots}[random.IntN(4)],
		Ordered: oneIn(4), Tracked: oneIn(2), SharedIDs: oneIn(2), Hook: oneIn(3),
		SmallWindow: oneIn(3), Snapshots: oneIn(2), Compaction: oneIn(2),
		Strictness: []checker.Strictness{checker.Undisturbed, checker.Undisturbed, checker.Graceful}[random.IntN(3)],
		before:     map[uint32]uint32{},
	}
	if random.IntN(5) < 3 {
		s.Strictness = checker.AtLeastOnce
	}
	span := []time.Duration{3 * time.Second, 12 * time.Second, 40 * time.Second}[random.IntN(3)]
	(&load{Scenario: s, random: random, span: span}).draw()
	s.drawFaults(random, span)
	if s.Steps = oneIn(2); s.Steps {
		s.drawSteps(random)
	}
	return s
}

// drawSteps gives steps to some of the jobs of every feature, or to all that can have them.
func (s *Scenario) drawSteps(random *rand.Rand) {
	for i, f := range s.Faults {
		if s.Strictness == checker.Undisturbed && f.Topic == s.Names().Gates { // which now has leases too
			s.Faults[i].Topic = s.Names().Retry
		}
	}
	drawn, oneIn := map[uint32]workload.Steps{}, 1+random.IntN(3)
	for _, r := range s.Requests {
		for i := range r.Jobs {
			p := &r.Jobs[i]
			if _, isDrawn := drawn[p.Job]; !isDrawn { // a batch that is sent twice is the same both times
				isChosen := workload.IsUnique(p.Job) || random.IntN(oneIn*max(len(r.Jobs)/10, 1)) == 0
				if drawn[p.Job] = 0; isChosen && workload.MayHaveSteps(p.Job) {
					drawn[p.Job] = workload.DrawSteps(random, r.Kind == Enqueue && s.ID(p.Job) == p.Job && !hasLifeRule(p.Job))
				}
			}
			p.Steps = drawn[p.Job]
		}
	}
}

// delaySignals has most signals sent after their jobs, until a little after the timeout. One that is sent with its job shares that one's fate.
func (s *Scenario) delaySignals(random *rand.Rand) {
	for _, r := range s.Requests {
		for i := range r.Jobs {
			if p := &r.Jobs[i]; p.Steps&workload.IsSignalled != 0 && random.IntN(4) > 0 {
				p.Steps &^= workload.IsSignalled
				delay := workload.Between(random, 0, workload.SignalTimeout*3/2).Truncate(time.Millisecond)
				s.Requests = append(s.Requests, Request{Kind: Signal, At: r.At + delay, Number: int(p.Job)})
			}
		}
	}
	slices.SortStableFunc(s.Requests, func(a, b Request) int { return cmp.Compare(a.At, b.At) })
}

// String describes the scenario, but for its jobs.
func (s *Scenario) String() string {
	features := slices.Clone(s.uses)
	for name, isOn := range map[string]bool{
		"order": s.Ordered, "statuses": s.Tracked, "shared ids": s.SharedIDs, "a hook": s.Hook,
		"a small window": s.SmallWindow, "snapshots": s.Snapshots, "compaction": s.Compaction, "steps": s.Steps,
		"priorities": s.Priorities, "costs": s.Costs, fmt.Sprint(s.FairWorkers, " fair workers"): s.FairWorkers > 0,
		fmt.Sprintf("sealing %+v", s.Sealing): s.SealsEvery > 0,
	} {
		if isOn {
			features = append(features, name)
		}
	}
	slices.Sort(features)
	var text strings.Builder
	fmt.Fprintf(&text, "seed %d: %d workers of %d slots, with %s", s.Seed, s.Workers, s.Slots, strings.Join(features, ", "))
	for _, f := range s.Faults {
		fmt.Fprintf(&text, "\n\t%v", f)
	}
	return text.String()
}

// Mux returns the scenario's tasks, all with one handler.
func (s *Scenario) Mux(handle func(context.Context, shareq.Job[workload.Plan]) error) *shareq.Mux {
	mux, tasks := shareq.NewMux(), workload.NewTasks(s.Tracked)
	tasks.Plain.Handle(mux, handle)
	tasks.Limited.Handle(mux, handle)
	tasks.Costly.Handle(mux, handle)
	tasks.Bystander.Handle(mux, handle)
	if !s.Ordered { // which no worker can have beside these
		tasks.Unique.Handle(mux, handle)
		tasks.Debounced.Handle(mux, handle)
	}
	if s.Steps {
		tasks.Stepped.Handle(mux, handle)
		tasks.LimitedStepped.Handle(mux, handle)
		tasks.CostlyStepped.Handle(mux, handle)
	}
	if s.Steps && !s.Ordered {
		tasks.UniqueStepped.Handle(mux, handle)
	}
	tasks.Bulk.HandleMany(mux, shareq.Bulk{Size: 5, Wait: 300 * time.Millisecond}, func(ctx context.Context, jobs []shareq.Job[workload.Plan]) error {
		errs := make(shareq.JobErrors, len(jobs))
		for i, job := range jobs {
			errs[i] = handle(ctx, job)
		}
		return errs
	})
	return mux
}

// ID returns the number that is a job's id, and its result.
func (s *Scenario) ID(job uint32) uint32 {
	if s.SharedIDs && hasLifeRule(job) {
		return workload.BurstOf(job) * workload.BurstJobs
	}
	return job
}

func hasLifeRule(job uint32) bool { return workload.IsUnique(job) || workload.IsDebounced(job) }
