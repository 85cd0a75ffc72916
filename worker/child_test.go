package worker_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/worker"
)

const (
	// childLedger names the file to which a worker process writes what it starts and finishes.
	childLedger = "SHAREQ_TEST_LEDGER"

	// childWatchesHeap makes a worker process write its live heap there too.
	childWatchesHeap = "SHAREQ_TEST_WATCH_HEAP"

	// childBulk makes a worker process run its steps in a bulk handler, which finishes none before all have started.
	childBulk = "SHAREQ_TEST_BULK"

	// childExitsAfter makes a worker process exit as it starts one job more than that.
	childExitsAfter = "SHAREQ_TEST_EXIT_AFTER"

	// childTracks gives a worker process a task with a status, whose jobs go on until they are stopped and then succeed.
	childTracks = "SHAREQ_TEST_TRACKS"

	// childLimits gives a worker process's steps the rule oneAtOnce.
	childLimits = "SHAREQ_TEST_LIMITS"
	// childIsUnique makes a worker process's steps unique by their keys, and keeps them out of the ledger.
	childIsUnique = "SHAREQ_TEST_UNIQUE"

	childCheckpoint = 42
)

func childMain() {
	ledger, err := os.OpenFile(os.Getenv(childLedger), os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		log.Fatal(err)
	}
	cfg, err := worker.ConfigFromEnv()
	if err != nil {
		log.Fatal(err)
	}
	if os.Getenv(childWatchesHeap) != "" {
		go watchHeap(ledger)
	}
	var started atomic.Int64
	lastStart, err := strconv.ParseInt(os.Getenv(childExitsAfter), 10, 64)
	exits := err == nil
	handle := func(ctx context.Context, job stepJob) error {
		fmt.Fprintln(ledger, "start", job.ID)
		if exits && started.Add(1) > lastStart {
			os.Exit(3)
		}
		switch job.Args.Do {
		case "snooze or exit":
			time.Sleep(300 * time.Millisecond) // so that the timer that brought it is deleted, and cannot fire twice
			os.Exit(3)
		case "exit":
			time.Sleep(20 * time.Millisecond) // so that its neighbours are running
			os.Exit(3)
		case "checkpoint and exit":
			if err := job.Checkpoint(ctx, childCheckpoint); err != nil {
				log.Fatal(err)
			}
			os.Exit(3)
		case "hang":
			return block(ctx, nil)
		case "ignore its context":
			time.Sleep(time.Hour)
		case "work":
			time.Sleep(50 * time.Millisecond)
		case "flaky":
			if job.Attempt == 1 && job.Args.N%10 == 0 {
				return fmt.Errorf("attempt %d fails", job.Attempt)
			}
		case "fail once":
			if job.Attempt == 1 {
				return shareq.RetryAfter(nil, time.Duration(job.Args.N)*time.Second)
			}
		}
		fmt.Fprintln(ledger, "done", job.ID)
		return nil
	}
	mux := blobMux(handle)
	if os.Getenv(childLimits) != "" {
		mux = ruledMux(handle, oneAtOnce)
	}
	if os.Getenv(childIsUnique) != "" {
		mux = ruledMux(func(context.Context, stepJob) error { return nil }, shareq.WithUnique(keyOf, time.Hour))
	}
	if os.Getenv(childBulk) != "" {
		mux = shareq.NewMux()
		stepTask.HandleMany(mux, shareq.Bulk{Size: 10}, func(_ context.Context, jobs []stepJob) error {
			if slices.ContainsFunc(jobs, func(job stepJob) bool { return job.Args.Do == "exit" }) {
				os.Exit(3)
			}
			for _, job := range jobs {
				fmt.Fprintln(ledger, "done", job.ID)
			}
			return nil
		})
	}
	if os.Getenv(childTracks) != "" {
		mux = trackedMux(func(ctx context.Context, job stepJob) error {
			for done := 1; ctx.Err() == nil; done++ {
				job.SetProgress(done, 0)
				time.Sleep(10 * time.Millisecond)
			}
			return job.SetResult("first")
		})
	}
	mux.Use(snoozeEveryOtherStart(ledger))
	w, err := worker.New(cfg, mux)
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(w.Run(context.Background()))
}

// snoozeEveryOtherStart is a limiter that is full half of the time, for the step
// "snooze or exit". It remembers across processes by the ledger.
func snoozeEveryOtherStart(ledger *os.File) shareq.Middleware {
	return func(next shareq.Handler) shareq.Handler {
		return shareq.HandlerFunc(func(ctx context.Context, msg *shareq.Message) error {
			if args, err := stepTask.Decode(msg); err != nil || args.Do != "snooze or exit" {
				return next.Handle(ctx, msg)
			}
			text, err := os.ReadFile(ledger.Name())
			if err != nil {
				log.Fatal(err)
			}
			if strings.Count(string(text), "snooze "+msg.ID) > strings.Count(string(text), "start "+msg.ID) {
				return next.Handle(ctx, msg)
			}
			fmt.Fprintln(ledger, "snooze", msg.ID)
			return shareq.Snooze(time.Second) // its record is acknowledged by then, so the crash leaves one copy
		})
	}
}

// watchHeap writes the bytes that survive a collection, again and again.
func watchHeap(ledger *os.File) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for range time.Tick(100 * time.Millisecond) {
		runtime.GC()
		metrics.Read(live)
		fmt.Fprintln(ledger, "heap", live[0].Value.Uint64())
	}
}

// children starts worker processes that share a ledger.
type children struct {
	*rig
	ledger string
	env    []string // further variables, written as NAME=value

	otherQueues []string // that those give the processes

	// alwaysEvict saves a test with many crashes a timer owner's session for each.
	alwaysEvict bool
}

func (r *rig) children() *children {
	c := &children{rig: r, ledger: filepath.Join(r.t.TempDir(), "ledger")}
	kafkatest.Must(r.t, os.WriteFile(c.ledger, nil, 0o600))
	// A killed member keeps its partitions for a session.
	for _, group := range []string{r.names().Group, r.names().Retry} {
		r.SetGroup(group, "share.session.timeout.ms=2000")
	}
	return c
}

// childrenWithLongSession returns processes of a new rig, which stay in the queue's
// group for a minute after they fall silent.
func childrenWithLongSession(t *testing.T, partitions int32) *children {
	t.Helper()
	var cluster *kafkatest.Cluster
	if kafkatest.Real() {
		cluster = kafkatest.Start(t)
	} else { // kfake ignores the group's setting
		cluster = kafkatest.StartFake(t, kfake.BrokerConfigs(map[string]string{"group.share.session.timeout.ms": "60000"}))
	}
	c := newRigOn(t, cluster, partitions).children()
	c.SetGroup(c.cfg.Queue, "share.session.timeout.ms=60000")
	return c
}

// child is a worker process.
type child struct {
	kill    func()
	exited  chan struct{}
	process *os.Process
}

func (c *children) spawn() child {
	c.t.Helper()
	ctx, cancel := context.WithCancel(c.t.Context())
	cmd := exec.CommandContext(ctx, os.Args[0])
	cmd.Env = append(os.Environ(), childLedger+"="+c.ledger,
		"SHAREQ_BROKERS="+strings.Join(c.cfg.Brokers, ","), "SHAREQ_QUEUE="+c.cfg.Queue, "SHAREQ_DEAD_LETTER_TOPIC="+c.cfg.DeadLetterTopic,
		"SHAREQ_CONCURRENCY="+strconv.Itoa(c.cfg.Concurrency), "SHAREQ_LEASE="+c.cfg.Lease.String(),
		"SHAREQ_DISABLE_TIMERS="+strconv.FormatBool(c.cfg.DisableTimers))
	cmd.Env = append(cmd.Env, c.env...)
	output := new(logBuffer)
	cmd.Stderr = output
	kafkatest.Must(c.t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // it is killed, or exits on purpose
		c.evictTimerOwners()
	}()
	kill := func() { cancel(); <-exited }
	c.t.Cleanup(func() {
		if kill(); c.t.Failed() || strings.Contains(output.String(), "DATA RACE") {
			c.t.Errorf("a worker process said:\n%.3000s", output)
		}
	})
	return child{kill, exited, cmd.Process}
}

// evictTimerOwners empties the owners' groups on kfake, which may start no session for a
// member that died while joining, and would leave it its partitions for ever.
func (c *children) evictTimerOwners() {
	if c.Fake == nil && !c.alwaysEvict {
		return
	}
	for _, names := range c.allQueues() {
		c.evict(names.Timers)
		c.evict(names.Gates)
	}
}

func (c *children) allQueues() []topology.Set {
	all := []topology.Set{c.names()}
	for _, queue := range c.otherQueues {
		all = append(all, topology.For(queue, ""))
	}
	return all
}

func (c *children) evict(group string) {
	leave := kmsg.LeaveGroupRequest{Group: group}
	groups, _ := c.Admin.DescribeGroups(c.t.Context(), leave.Group) // it fails once the test is over
	for _, member := range groups[leave.Group].Members {
		leave.Members = append(leave.Members, kmsg.LeaveGroupRequestMember{MemberID: member.MemberID})
	}
	if len(leave.Members) > 0 {
		_, _ = leave.RequestWith(c.t.Context(), c.Client)
	}
}

// entries returns what follows the event in each whole line of the ledger that has it.
func (c *children) entries(event string) []string {
	c.t.Helper()
	text, err := os.ReadFile(c.ledger)
	kafkatest.Must(c.t, err)
	var entries []string
	for line := range strings.Lines(string(text)) {
		if entry, ok := strings.CutPrefix(line, event+" "); ok && strings.HasSuffix(entry, "\n") {
			entries = append(entries, strings.TrimSpace(entry))
		}
	}
	return entries
}

// count returns how often each id has the event: "start", "done" or "snooze".
func (c *children) count(event string) map[string]int {
	c.t.Helper()
	counts := map[string]int{}
	for _, id := range c.entries(event) {
		counts[id]++
	}
	return counts
}

// awaitIDs waits until so many jobs have had the event.
func (c *children) awaitIDs(event string, ids int) {
	c.t.Helper()
	kafkatest.Eventually(c.t, "enough jobs have the event "+event, func() bool { return len(c.count(event)) >= ids })
}

func (c *children) ledgerSize() int64 {
	c.t.Helper()
	info, err := os.Stat(c.ledger)
	kafkatest.Must(c.t, err)
	return info.Size()
}
