package worker_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

// killInMidRun starts a process, and kills it once it has started jobs and starts no more.
func (c *children) killInMidRun() {
	c.t.Helper()
	size := c.ledgerSize()
	process := c.spawn()
	kafkatest.Eventually(c.t, "a job has started", func() bool { return c.ledgerSize() > size })
	for size < c.ledgerSize() {
		size = c.ledgerSize()
		time.Sleep(300 * time.Millisecond)
	}
	process.kill()
}

func TestALoneHealthyJobSurvivesFiveKills(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.cfg.Lease = 2 * time.Second
	id := r.add("hang", 1)[0]
	c := r.children()
	c.alwaysEvict = true
	for range 5 {
		c.killInMidRun()
	}
	var runs journal
	r.start(stepMux(runs.succeed))
	r.drain()
	r.noLetters()
	if len(runs.of(id)) == 0 {
		t.Error("the job never finished")
	}
}

func TestHealthyJobsSurviveFiveKillsAndStillRunTogether(t *testing.T) {
	t.Parallel()
	const jobs, together = 64, 8
	r := newRig(t, 1)
	r.cfg.Concurrency, r.cfg.Lease = 2*jobs, 4*time.Second
	healthy := r.add("hang", jobs)
	c := r.children()
	c.alwaysEvict = true
	for range 5 {
		c.killInMidRun()
	}
	defer r.noLetters()

	// The healthy jobs linger until a new one has run beside many of them.
	var running atomic.Int32
	var done journal
	seen := make(chan struct{})
	markSeen := sync.OnceFunc(func() { close(seen) })
	r.start(stepMux(func(_ context.Context, job stepJob) error {
		if job.Args.Do == "new" {
			if running.Load() >= together {
				markSeen()
			}
			return nil
		}
		running.Add(1)
		defer running.Add(-1)
		select {
		case <-seen:
		case <-time.After(3 * time.Second):
		}
		done.note(job)
		return nil
	}))
	kafkatest.Eventually(t, "a new job has run beside many of the killed ones", func() bool {
		r.add("new", 1)
		select {
		case <-seen:
			return true
		case <-time.After(100 * time.Millisecond):
			return false
		}
	})
	r.drain()
	for _, id := range healthy {
		if len(done.of(id)) == 0 {
			t.Errorf("job %s never finished", id)
		}
	}
}

func TestSnoozesDoNotSaveAJobThatKillsItsProcess(t *testing.T) {
	kafkatest.Heavy(t)
	t.Parallel()
	const mostCrashes = 10
	r := newRig(t, 1)
	r.cfg.Lease = 2 * time.Second
	killer := r.add("snooze or exit", 1)[0]
	c := r.children()
	c.alwaysEvict = true
	crashes := 0
	for !c.drainsBeforeExit(c.spawn()) {
		crashes++
		if crashes > mostCrashes {
			t.Fatalf("the job has ended %d processes, and is no dead letter", crashes)
		}
	}
	letters := r.letters() // a crash can leave two copies of a job
	if len(letters) == 0 {
		t.Error("the job has vanished")
	}
	for _, l := range letters {
		if l.Reason != shareq.ReasonCrashed {
			t.Errorf("its letter has the reason %q", l.Reason)
		}
	}
	if snoozes := c.count("snooze")[killer]; snoozes < crashes {
		t.Errorf("%d snoozes are too few to lie between %d crashes", snoozes, crashes)
	}
}

// drainsBeforeExit waits until the queue is drained or the process has exited.
func (c *children) drainsBeforeExit(process child) (drained bool) {
	c.t.Helper()
	kafkatest.Eventually(c.t, "the queue is drained or the process exits", func() bool {
		select {
		case <-process.exited:
			return true
		case <-time.After(200 * time.Millisecond):
			drained = admin.CheckDrained(c.t.Context(), c.Client, c.names()) == nil
			return drained
		}
	})
	return drained
}
