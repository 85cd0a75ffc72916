package worker_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

// childLedger names the file to which a worker process writes what it starts and finishes.
const childLedger = "SHAREQ_TEST_LEDGER"

func childMain() {
	ledger, err := os.OpenFile(os.Getenv(childLedger), os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		log.Fatal(err)
	}
	cfg, err := worker.ConfigFromEnv()
	if err != nil {
		log.Fatal(err)
	}
	w, err := worker.New(cfg, stepMux(func(ctx context.Context, job stepJob) error {
		fmt.Fprintln(ledger, "start", job.ID)
		switch job.Args.Do {
		case "exit":
			time.Sleep(20 * time.Millisecond) // so that its neighbours are running
			os.Exit(3)
		case "hang":
			return block(ctx, nil)
		case "work":
			time.Sleep(50 * time.Millisecond)
		case "flaky":
			if job.Attempt == 1 && job.Args.N%10 == 0 {
				return fmt.Errorf("attempt %d fails", job.Attempt)
			}
		}
		fmt.Fprintln(ledger, "done", job.ID)
		return nil
	}))
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(w.Run(context.Background()))
}

// children starts worker processes that share a ledger.
type children struct {
	*rig
	ledger string
}

func (r *rig) children() *children {
	c := &children{r, filepath.Join(r.t.TempDir(), "ledger")}
	kafkatest.Must(r.t, os.WriteFile(c.ledger, nil, 0o600))
	// A killed member keeps its partitions for a session.
	for _, group := range []string{r.names().Group, r.names().Retry} {
		r.SetGroup(group, "share.session.timeout.ms=2000")
	}
	return c
}

// child is a worker process.
type child struct {
	kill   func()
	exited chan struct{}
}

func (c *children) spawn() child {
	c.t.Helper()
	ctx, cancel := context.WithCancel(c.t.Context())
	cmd := exec.CommandContext(ctx, os.Args[0])
	cmd.Env = append(os.Environ(), childLedger+"="+c.ledger,
		"SHAREQ_BROKERS="+strings.Join(c.cfg.Brokers, ","), "SHAREQ_QUEUE="+c.cfg.Queue, "SHAREQ_DEAD_LETTER_TOPIC="+c.cfg.DeadLetterTopic,
		"SHAREQ_CONCURRENCY="+strconv.Itoa(c.cfg.Concurrency), "SHAREQ_LEASE="+c.cfg.Lease.String(),
		"SHAREQ_DISABLE_TIMERS="+strconv.FormatBool(c.cfg.DisableTimers))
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
	return child{kill, exited}
}

// evictTimerOwners empties the timers' group on kfake, which may start no session for a
// member that died while joining, and would leave it its partitions for ever.
func (c *children) evictTimerOwners() {
	if c.Fake == nil {
		return
	}
	leave := kmsg.LeaveGroupRequest{Group: c.names().Timers}
	groups, _ := c.Admin.DescribeGroups(c.t.Context(), leave.Group) // it fails once the test is over
	for _, member := range groups[leave.Group].Members {
		leave.Members = append(leave.Members, kmsg.LeaveGroupRequestMember{MemberID: member.MemberID})
	}
	if len(leave.Members) > 0 {
		_, _ = leave.RequestWith(c.t.Context(), c.Client)
	}
}

// count returns how often each id has the event, "start" or "done".
func (c *children) count(event string) map[string]int {
	c.t.Helper()
	text, err := os.ReadFile(c.ledger)
	kafkatest.Must(c.t, err)
	counts := map[string]int{}
	for line := range strings.Lines(string(text)) {
		if id, ok := strings.CutPrefix(line, event+" "); ok {
			counts[strings.TrimSpace(id)]++
		}
	}
	return counts
}

func (c *children) ledgerSize() int64 {
	c.t.Helper()
	info, err := os.Stat(c.ledger)
	kafkatest.Must(c.t, err)
	return info.Size()
}
