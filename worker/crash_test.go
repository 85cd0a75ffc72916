package worker_test

import (
	"errors"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestAKilledWorkersJobRunsAgain(t *testing.T) {
	t.Parallel()
	inBothModes(t, withRealTime, 1, func(t *testing.T, r *rig) {
		ids := r.add("hang", 1)
		c := r.children()
		process := c.spawn()
		kafkatest.Eventually(t, "the job has started", func() bool { return c.count("start")[ids[0]] == 1 })
		process.kill()

		var runs journal
		r.start(stepMux(runs.succeed))
		r.drain()
		runs.want(t, ids, 2)
	})
}

func TestAKilledWorkersLeasedJobsRunAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	ids := r.add("hang", 3)
	r.add("quick", 3000)
	c := r.children()
	process := c.spawn()
	kafkatest.Eventually(t, "the partition is past them", func() bool {
		progress, err := admin.ReadProgress(t.Context(), r.Client, r.cfg.Queue, r.cfg.Queue)
		return err == nil && progress[0].Backlog() == 0
	})
	process.kill()

	var runs journal
	r.start(stepMux(runs.succeed))
	r.drain()
	runs.want(t, ids, 1)
}

// respawnUntilDrained starts a worker process again each time that it exits, and returns the last.
func (c *children) respawnUntilDrained() child {
	process := c.spawn()
	for deadline := time.Now().Add(2 * kafkatest.Patience); ; {
		var left error
		for _, names := range c.allQueues() {
			left = errors.Join(left, admin.CheckDrained(c.t.Context(), c.Client, names))
		}
		if left == nil {
			return process
		}
		if time.Now().After(deadline) {
			c.t.Fatal("the queue was never drained:", left)
		}
		select {
		case <-process.exited:
			process = c.spawn()
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// These are two tests, because parallel subtests start after all other tests, and the first takes longest.
func TestAJobThatKillsItsProcessIsADeadLetter(t *testing.T) {
	kafkatest.Heavy(t)
	withRealTime(t, 1, runKillerAmongHealthyJobs)
}

func TestWithoutTimersAJobThatKillsItsProcessIsADeadLetter(t *testing.T) {
	withRealTime(t, 1, func(t *testing.T, r *rig) {
		r.cfg.DisableTimers = true
		runKillerAmongHealthyJobs(t, r)
	})
}

func runKillerAmongHealthyJobs(t *testing.T, r *rig) {
	r.cfg.Lease = 4 * time.Second
	healthy := r.add("work", 4)
	killer := r.add("exit", 1)[0]
	healthy = append(healthy, r.add("work", 5)...)
	c := r.children()
	c.respawnUntilDrained()

	done, letters := c.count("done"), map[string]shareq.DeadLetter{}
	for _, l := range r.letters() {
		letters[l.ID] = l
	}
	want := shareq.ReasonCrashed
	if r.cfg.DisableTimers {
		want = shareq.ReasonDeliveryLimit
	}
	if letters[killer].Reason != want {
		t.Errorf("the killer's letter is %+v", letters[killer])
	}
	for _, id := range healthy {
		// Without timers its neighbours may go down with it.
		if _, dead := letters[id]; dead && !r.cfg.DisableTimers || !dead && done[id] == 0 {
			t.Errorf("a neighbour succeeded %d times; a dead letter: %v", done[id], dead)
		}
	}
}

func TestTwentyKillsLoseNoJob(t *testing.T) {
	kafkatest.Heavy(t)
	t.Parallel()
	const kills = 20
	jobs := 10_000
	if kafkatest.Real() {
		jobs = 100_000
	}
	for name, disabled := range map[string]bool{"timers": false, "no timers": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 4)
			r.cfg.DisableTimers, r.cfg.Concurrency = disabled, 50
			c := r.children()
			var ids []string
			for kill := range kills {
				ids = append(ids, r.add("flaky", jobs/kills)...)
				// A job leaves about 64 bytes, so this is the middle of the new ones.
				midway := c.ledgerSize() + int64(32*jobs/kills)
				process := c.spawn()
				kafkatest.Eventually(t, "the worker is in mid-run", func() bool { return c.ledgerSize() >= midway })
				process.kill()
				// Without timers a kill on a last delivery may lose the job. One failure and three kills lead up to that.
				if disabled && kill%3 == 2 {
					c.respawnUntilDrained().kill()
				}
			}
			c.respawnUntilDrained()

			ended, letters := c.count("done"), r.letters()
			for _, l := range letters {
				if ended[l.ID]++; !disabled {
					t.Errorf("unwanted letter %s: %s", l.Reason, l.Error)
				}
			}
			repeated := 0
			for _, id := range ids {
				if repeated += ended[id] - 1; ended[id] == 0 {
					t.Fatalf("job %s has vanished", id)
				}
			}
			t.Logf("%d jobs, %d dead letters, %d repeats", len(ids), len(letters), repeated)
		})
	}
}
