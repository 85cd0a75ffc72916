package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/workload"
)

type scenario struct {
	name       string
	run        func(context.Context, *suite) error
	replicated bool // it needs three brokers
	long       bool // it runs only if it is named
}

func allScenarios() []scenario {
	all := []scenario{
		{name: "calm", run: calm}, {name: "deploy", run: deploy}, {name: "upgrade", run: upgrade}, {name: "faults", run: faults, replicated: true},
		{name: "fast", run: fast}, {name: "large", run: large}, {name: "no-timers", run: noTimers},
	}
	for _, sc := range featureScripts {
		all = append(all, underFaults(sc))
	}
	return append(all, scenario{name: "soak", run: soak, long: true}, scenario{name: "backlog", run: backlog, long: true})
}

func findScenario(name string) (scenario, bool) {
	for _, sc := range allScenarios() {
		if sc.name == name {
			return sc, true
		}
	}
	return scenario{}, false
}

// calm has no fault but re-authentication.
func calm(ctx context.Context, s *suite) error {
	_, err := s.try(ctx, script{queue: "calm", rules: checker.Undisturbed, during: func(ctx context.Context, t *trial) error {
		return t.awaitJobs(ctx, s.jobs/10)
	}})
	return err
}

// deploy replaces the workers gracefully, one after another.
func deploy(ctx context.Context, s *suite) error {
	_, err := s.try(ctx, script{queue: "deploy", rules: checker.Graceful, during: func(ctx context.Context, t *trial) error {
		for i := range max(s.faults/5, 2) {
			if _, err := t.nodes[i%workers].end(ctx, syscall.SIGTERM); err != nil {
				return err
			}
			if err := t.awaitResumption(ctx); err != nil {
				return err
			}
		}
		return nil
	}})
	return err
}

func faults(ctx context.Context, s *suite) error {
	_, err := s.try(ctx, script{queue: "faults", rules: checker.AtLeastOnce, during: func(ctx context.Context, t *trial) error {
		return t.strikeAmidFeatures(ctx, s.faults, s.jobs)
	}})
	return err
}

func backlog(ctx context.Context, s *suite) error {
	usual, err := s.try(ctx, script{queue: "backlog", rules: checker.Undisturbed, backlog: s.jobs / 10})
	if err != nil {
		return err
	}
	tenfold, err := s.try(ctx, script{queue: "tenfold", rules: checker.Undisturbed, backlog: s.jobs})
	if err != nil {
		return err
	}
	return checkFlat("peak with the usual backlog, then with ten times that", sizeOf(usual, 100), sizeOf(tenfold, 100), 2)
}

func (t *trial) awaitJobs(ctx context.Context, jobs int) error {
	for int(t.load.sent.Load()) < jobs && ctx.Err() == nil {
		idle.Sleep(ctx, 100*time.Millisecond)
	}
	return ctx.Err()
}

// rounds injects at least so many faults. Work must resume after each round before the next begins.
func (t *trial) rounds(ctx context.Context, faults int) error {
	d := newDealer(t.seed, t.only, t.overlap)
	if t.script.families.Have(workload.Ordered) { // a new partition moves keys, and Kafka has no order across that
		d.kinds = slices.DeleteFunc(d.kinds, func(k kind) bool { return k.name == partitionFault })
	}
	for len(t.injected) < faults {
		if err := t.round(ctx, d.deal(), d.random); err != nil {
			return err
		}
	}
	return nil
}

// round injects faults within a few seconds of each other.
func (t *trial) round(ctx context.Context, hand []kind, random *rand.Rand) error {
	var injections errgroup.Group
	victims, first := random.Perm(workers), len(t.injected)
	for _, k := range hand {
		f := t.newFault(k, t.nodes[victims[0]], random)
		if f.node != nil {
			victims = victims[1:]
		}
		injections.Go(func() error {
			idle.Sleep(ctx, workload.Between(f.random, 0, 3*time.Second))
			return f.strike(ctx)
		})
	}
	err := injections.Wait()
	for _, f := range t.injected[first:] {
		f.partitions = t.partitions
	}
	return errors.Join(err, t.awaitResumption(ctx))
}

// series returns the kinds in turn, for a scenario whose faults come one at a time.
// They take longer that way, so there are a third as many.
func (s *suite) series(of []kind) []kind {
	if s.nodes < 3 {
		of = slices.DeleteFunc(slices.Clone(of), func(k kind) bool { return k.target == theBrokers })
	}
	length := max(s.faults/3, 1)
	return slices.Repeat(of, length)[:length]
}

// dealer draws kinds of fault as from shuffled decks, so that each soon occurs.
type dealer struct {
	random  *rand.Rand
	overlap bool
	kinds   []kind
	decks   map[target][]kind
}

func newDealer(seed uint64, only []string, overlap bool) *dealer {
	d := &dealer{random: rand.New(rand.NewPCG(seed, 1)), overlap: overlap, decks: map[target][]kind{}}
	for _, k := range kinds {
		if len(only) == 0 || slices.Contains(only, k.name) {
			if len(only) > 0 || !overlap {
				k.weight = 1
			}
			d.kinds = append(d.kinds, k)
		}
	}
	return d
}

// deal returns a round's faults. One worker is always spared, so that restarts
// cannot hide a worker that would not have resumed.
func (d *dealer) deal() (hand []kind) {
	if !d.overlap {
		d.kinds = append(d.kinds[1:], d.kinds[0])
		return d.kinds[len(d.kinds)-1:]
	}
	for _, at := range append(slices.Repeat([]target{aWorker}, workers-1), theBrokers, theQueue) {
		if len(d.decks[at]) == 0 {
			d.shuffle(at)
		}
		if deck := d.decks[at]; len(deck) > 0 {
			hand, d.decks[at] = append(hand, deck[0]), deck[1:]
		}
	}
	return hand
}

func (d *dealer) shuffle(at target) {
	var deck []kind
	for _, k := range d.kinds {
		if k.target == at {
			deck = append(deck, slices.Repeat([]kind{k}, k.weight)...)
		}
	}
	d.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	d.decks[at] = deck
}
