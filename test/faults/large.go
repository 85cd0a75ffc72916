package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/workload"
)

const (
	largeJobBytes = 900_000
	memoryCap     = 128 << 20

	// A fifth of largeSlots need more than the cap, so even a worker that wastes
	// nothing, or is short of processor time, is killed again and again.
	largeSlots = 200
)

// large gives workers a backlog of jobs that compress to almost nothing, and kills
// each whenever it passes a cap on its memory, as a container's limit would.
func large(ctx context.Context, s *suite) error {
	padding := strings.Repeat("x", largeJobBytes)
	events, err := s.try(ctx, script{
		queue: "large", rules: checker.AtLeastOnce, backlog: s.largeJobs,
		slots: largeSlots, batchBytes: 1_000_000, memoryCap: memoryCap,
		draw: func(random *rand.Rand) workload.Plan {
			p := workload.DrawPlan(random)
			if p.Behaviour == workload.Quick {
				p = workload.Plan{Behaviour: workload.Slow, Duration: workload.Between(random, time.Second, 2*time.Second)} // so that many run at once
			}
			p.Padding = padding
			return p
		},
	})
	kills := checker.Count(events, workload.OverCap)
	log.Printf("%d workers were killed for passing %d MiB", kills, memoryCap>>20)
	if err == nil && kills == 0 {
		return errors.New("no worker passed the cap; raise -large-jobs")
	}
	return err
}

// enforceCap kills the node's process whenever it is too large, until ctx ends.
func (t *trial) enforceCap(ctx context.Context, n *node) {
	for idle.Sleep(ctx, 5*time.Millisecond) {
		l := n.life()
		if l == nil || residentBytes(l.Pid) <= t.script.memoryCap || l.Kill() != nil {
			continue
		}
		<-l.ended
		t.ledger.record(workload.Event{Type: workload.OverCap, Worker: n.spec.Worker, Process: int32(l.Pid)})
	}
}

// residentBytes returns 0 for a process that has ended, and on a system other than Linux.
func residentBytes(pid int) int {
	statm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	var totalPages, residentPages int
	_, _ = fmt.Sscan(string(statm), &totalPages, &residentPages)
	return residentPages * os.Getpagesize()
}
