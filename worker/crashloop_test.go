package worker_test

import (
	"strconv"
	"testing"
	"time"
)

// A fetch that is on its way when the process ends costs its records a delivery. In a
// loop of crashes the same records must not be in that fetch each time.
func TestALoopOfCrashesLosesNoJob(t *testing.T) {
	t.Parallel()
	const crashes = 30
	for _, jobsPerLife := range []int{0, 20, 250} {
		t.Run(strconv.Itoa(jobsPerLife)+" jobs between crashes", func(t *testing.T) {
			t.Parallel()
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
		})
	}
}
