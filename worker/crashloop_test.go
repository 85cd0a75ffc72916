package worker_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

// A fetch that is on its way when the process ends costs its records a delivery. In a
// loop of crashes the same records must not be in that fetch each time.
// These take long, so they are no subtests, which would start after all other tests.
func TestALoopOfCrashesWithNoJobBetweenLosesNoJob(t *testing.T)    { loopOfCrashes(t, 0) }
func TestALoopOfCrashesWithFewJobsBetweenLosesNoJob(t *testing.T)  { loopOfCrashes(t, 20) }
func TestALoopOfCrashesWithManyJobsBetweenLosesNoJob(t *testing.T) { loopOfCrashes(t, 250) }

func loopOfCrashes(t *testing.T, jobsPerLife int) {
	kafkatest.Heavy(t)
	t.Parallel()
	const crashes = 30
	r := newRig(t, 8)
	r.cfg.Concurrency, r.cfg.Lease = 50, 4*time.Second
	ids := r.add("quick", 20_000)
	c := r.children()
	c.alwaysEvict = true
	c.env = []string{childExitsAfter + "=" + strconv.Itoa(jobsPerLife)}
	for range crashes {
		<-c.spawn().exited
	}
	c.env = nil
	c.respawnUntilDrained()

	ended := c.count("done")
	for _, l := range r.letters() {
		ended[l.ID]++
	}
	vanished := 0
	for _, id := range ids {
		if ended[id] == 0 {
			vanished++
		}
	}
	if vanished > 0 {
		t.Errorf("%d of %d jobs have vanished", vanished, len(ids))
	}
}
