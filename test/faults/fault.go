package main

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/workload"
)

// target is what a fault strikes. Faults that overlap have different targets.
type target int

const (
	aWorker target = iota
	theBrokers
	theQueue
)

// kind is a way to do harm. inject returns once the harm is undone.
type kind struct {
	name   string
	target target
	weight int // how often it comes, among those of its target
	inject func(context.Context, *fault) error
}

// fault is one injection.
type fault struct {
	kind
	trial  *trial
	random *rand.Rand
	number int
	node   *node // if it strikes a worker

	began, healed workload.Moment
	killed        int32 // the process, if it was by SIGKILL
	partitions    int   // of the queue, once it was healed
}

// newFault adds a fault to the trial's. The victim counts only for a kind that strikes a worker.
func (t *trial) newFault(k kind, victim *node, random *rand.Rand) *fault {
	f := &fault{kind: k, trial: t, random: rand.New(rand.NewPCG(random.Uint64(), 0)), number: len(t.injected) + 1, partitions: t.partitions}
	if k.target == aWorker {
		f.node = victim
	}
	t.injected = append(t.injected, f)
	return f
}

// strike injects the fault, and notes when.
func (f *fault) strike(ctx context.Context) error {
	label := f.name
	if f.node != nil {
		label = fmt.Sprintf("%s %d", f.name, f.node.spec.Worker)
	}
	f.began = workload.Now()
	err := f.inject(ctx, f)
	f.healed = workload.Now()
	log.Printf("fault %d: %s, from %v to %v", f.number, label, f.began, f.healed)
	if err != nil {
		return fmt.Errorf("%s: %w", label, err)
	}
	return nil
}

const quotaFault, partitionFault = "fetch-quota", "add-partitions"

var kinds = []kind{
	{"kill-worker", aWorker, 1, killWorker},
	{"term-worker", aWorker, 1, terminateWorker},
	{"pause-worker", aWorker, 1, pauseWorker},
	{"cut", aWorker, 1, cutConnections},
	{"stall", aWorker, 1, stallConnections},

	{"move-leaders", theBrokers, 5, moveLeaders},
	{"kill-broker", theBrokers, 1, func(ctx context.Context, f *fault) error {
		return f.trial.cluster.restart(ctx, "kill", 1+f.random.IntN(len(f.trial.cluster.brokers)))
	}},
	{"kill-group-coordinator", theBrokers, 1, killGroupCoordinator},
	{"kill-share-coordinator", theBrokers, 1, killShareCoordinator},
	{"rolling-restart", theBrokers, 1, restartBrokers},

	{partitionFault, theQueue, 1, addPartition},
	{"deny-dead-letters", theQueue, 1, denyLetters},
	{"deny-timers", theQueue, 1, func(ctx context.Context, f *fault) error { return denyWrites(ctx, f, f.trial.names.Timers) }},
	{"deny-retries", theQueue, 1, func(ctx context.Context, f *fault) error { return denyWrites(ctx, f, f.trial.names.Retry) }},
	{"deny-all-writes", theQueue, 1, func(ctx context.Context, f *fault) error {
		return denyWrites(ctx, f, f.trial.names.DeadLetters, f.trial.names.Timers, f.trial.names.Retry, f.trial.names.Gates)
	}},
	{quotaFault, theQueue, 1, limitFetches},
	{"crashing-job", theQueue, 1, sendCrashingJob},
}

// shortKinds fill two rounds.
var shortKinds = []string{"kill-worker", "term-worker", "pause-worker", "cut", "stall", "move-leaders", "kill-share-coordinator", "deny-dead-letters", "deny-all-writes"}

func kindNames() (names []string) {
	for _, k := range kinds {
		names = append(names, k.name)
	}
	return names
}

func killWorker(ctx context.Context, f *fault) error {
	l, err := f.node.end(ctx, syscall.SIGKILL)
	if err == nil {
		f.killed = int32(l.Pid)
	}
	return err
}

func terminateWorker(ctx context.Context, f *fault) error {
	_, err := f.node.end(ctx, syscall.SIGTERM)
	return err
}

func pauseWorker(ctx context.Context, f *fault) error {
	l, err := f.node.signal(ctx, syscall.SIGSTOP)
	if err != nil {
		return err
	}
	idle.Sleep(ctx, workload.PastLease)
	_ = l.Signal(syscall.SIGCONT) // it may have been exiting already
	return nil
}

func cutConnections(ctx context.Context, f *fault) error {
	for range 1 + f.random.IntN(4) {
		idle.Sleep(ctx, workload.Between(f.random, 0, time.Second))
		for _, p := range f.someProxies() {
			p.cut()
		}
	}
	return nil
}

func cutOnce(_ context.Context, f *fault) error {
	for _, p := range f.node.proxies {
		p.cut()
	}
	return nil
}

func stallConnections(ctx context.Context, f *fault) error {
	var stalls sync.WaitGroup
	d := workload.Between(f.random, 2*time.Second, workload.PastLease+3*time.Second)
	for _, p := range f.someProxies() {
		stalls.Go(func() { p.stall(ctx, d) })
	}
	stalls.Wait()
	return nil
}

// someProxies returns the way to one broker, or to all.
func (f *fault) someProxies() []*proxy {
	if all := f.node.proxies; f.random.IntN(2) == 0 {
		return []*proxy{all[f.random.IntN(len(all))]}
	}
	return f.node.proxies
}

func moveLeaders(ctx context.Context, f *fault) error { return f.trial.cluster.moveLeaders(ctx) }

func killGroupCoordinator(ctx context.Context, f *fault) error {
	const groupType = 0
	return killCoordinator(ctx, f.trial.cluster, groupType, f.trial.names.Group)
}

// killShareCoordinator kills the broker that keeps the state of the queue's first partition.
func killShareCoordinator(ctx context.Context, f *fault) error {
	const shareType = 2
	var key string
	err := persist(ctx, func(ctx context.Context) error {
		topics, err := f.trial.cluster.admin.ListTopics(ctx, f.trial.names.Queue)
		key = f.trial.names.Group + ":" + base64.RawURLEncoding.EncodeToString(new(topics[f.trial.names.Queue].ID)[:]) + ":0"
		return errors.Join(err, topics.Error())
	})
	if err != nil {
		return err
	}
	return killCoordinator(ctx, f.trial.cluster, shareType, key)
}

func killCoordinator(ctx context.Context, c *cluster, keyType int8, key string) error {
	req := kmsg.NewPtrFindCoordinatorRequest()
	req.CoordinatorType, req.CoordinatorKeys = keyType, []string{key}
	var node int32
	err := persist(ctx, func(ctx context.Context) error {
		resp, err := req.RequestWith(ctx, c.client)
		if err != nil {
			return err
		}
		node = resp.Coordinators[0].NodeID
		return kerr.ErrorForCode(resp.Coordinators[0].ErrorCode)
	})
	if err != nil {
		return err
	}
	return c.restart(ctx, "kill", int(node))
}

func restartBrokers(ctx context.Context, f *fault) error {
	for _, i := range f.random.Perm(len(f.trial.cluster.brokers)) {
		if err := f.trial.cluster.restart(ctx, "stop", i+1); err != nil {
			return err
		}
	}
	return nil
}

func addPartition(ctx context.Context, f *fault) error {
	t := f.trial
	t.partitions++
	return persist(ctx, func(ctx context.Context) error {
		results, err := t.cluster.admin.UpdatePartitions(ctx, t.partitions, t.names.Queue)
		if err = errors.Join(err, results.Error()); errors.Is(err, kerr.InvalidPartitions) {
			return nil // an earlier try went through
		}
		return err
	})
}

func denyLetters(ctx context.Context, f *fault) error {
	return denyWrites(ctx, f, f.trial.names.DeadLetters)
}

func denyWrites(ctx context.Context, f *fault, topics ...string) error {
	denial := kadm.NewACLs().Deny("User:" + workerUser).DenyHosts("*").Topics(topics...).Operations(kadm.OpWrite)
	if err := f.trial.cluster.createACLs(ctx, denial); err != nil {
		return err
	}
	idle.Sleep(ctx, workload.Between(f.random, workload.PastLease, 2*workload.Lease))
	return f.trial.cluster.deleteACLs(ctx, denial)
}

// limitFetches allows a producer's batch a second, which is less than the load.
func limitFetches(ctx context.Context, f *fault) error {
	if err := f.trial.cluster.setFetchQuota(ctx, kadm.AlterClientQuotaOp{Value: batchBytes}); err != nil {
		return err
	}
	idle.Sleep(ctx, 3*workload.LockDuration)
	return f.trial.cluster.setFetchQuota(ctx, kadm.AlterClientQuotaOp{Remove: true})
}

func sendCrashingJob(ctx context.Context, f *fault) error {
	l := f.trial.load
	return l.send(ctx, l.assign(workload.Plan{Behaviour: workload.Crashing}, l.families[0]))
}

// checkFaultsBit guards against a quota too generous to be a fault.
func checkFaultsBit(events []workload.Event, injected []*fault) error {
	if slices.ContainsFunc(injected, func(f *fault) bool { return f.name == quotaFault }) && checker.Count(events, workload.Throttled) == 0 {
		return errors.New("the quota throttled no response; raise -rate")
	}
	return nil
}
