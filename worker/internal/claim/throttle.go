package claim

import (
	"maps"
	"sync"
	"time"

	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

// throttles is the gates that this worker's handlers have closed. A gate cannot call back the jobs that have passed it,
// and those may be a whole limit's worth that still waits for slots. So the worker holds them back itself.
type throttles struct {
	mu      sync.RWMutex
	byGate  map[[12]byte]time.Time
	pruneAt int // entries
}

// note takes the permits of the job whose handler has asked for the throttle.
func (ts *throttles) note(t *policy.Throttle, permits []wire.Permit, now time.Time) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.byGate == nil {
		ts.byGate = map[[12]byte]time.Time{}
	}
	if len(ts.byGate) >= ts.pruneAt {
		maps.DeleteFunc(ts.byGate, func(_ [12]byte, until time.Time) bool { return !until.After(now) })
		ts.pruneAt = 2*len(ts.byGate) + 1
	}
	for _, p := range permits {
		if p.Rule == t.Rule && t.Until.After(ts.byGate[p.Key.Gate]) {
			ts.byGate[p.Key.Gate] = t.Until
		}
	}
}

// until returns the last end of a throttle at the gates of some permits, which may have passed, or zero.
func (ts *throttles) until(permits []wire.Permit) (last time.Time) {
	ts.mu.RLock()
	defer ts.mu.RUnlock()
	for _, p := range permits {
		if until := ts.byGate[p.Key.Gate]; until.After(last) {
			last = until
		}
	}
	return last
}
