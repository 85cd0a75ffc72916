package intake

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shareq-go/shareq/internal/bubble"
)

// scanRig is a worker of two queues.
type scanRig struct {
	*Scan
	t             *testing.T
	pauses, woken atomic.Int32
	queues        [2]*Scanner
}

func withScan(t *testing.T, test func(*scanRig)) {
	t.Helper()
	bubble.Test(t, func(t *testing.T) {
		r := &scanRig{t: t}
		r.Scan = NewScan(func() func() {
			r.pauses.Add(1)
			return func() { r.pauses.Add(-1) }
		})
		for i := range r.queues {
			r.queues[i] = r.Join(func() { r.woken.Add(1) })
		}
		test(r)
	})
}

func (r *scanRig) wantPauses(want int32, when string) {
	r.t.Helper()
	if synctest.Wait(); r.pauses.Load() != want {
		r.t.Errorf("%s, the pool has %d pauses, want %d", when, r.pauses.Load(), want)
	}
}

func TestNoJobStartsUntilEveryQueueHasScanned(t *testing.T) {
	withScan(t, func(r *scanRig) {
		r.consider(true, false, time.Now())
		if r.wantPauses(1, "after nearly late jobs"); r.woken.Load() != 2 {
			r.t.Errorf("%d queues were woken, want both", r.woken.Load())
		}
		r.Join(func() {}) // a queue that comes later is not waited for
		r.queues[0].Leave()
		r.wantPauses(1, "after one queue's scan")
		r.queues[1].Leave()
		r.wantPauses(0, "after both")
		r.consider(true, true, time.Now())
		r.wantPauses(0, "after more late jobs")
	})
}

func TestAScanGoesOnOnlyWhileItFindsLateJobs(t *testing.T) {
	withScan(t, func(r *scanRig) {
		for range 3 {
			r.consider(true, true, time.Now())
			time.Sleep(scanPatience - time.Millisecond)
			r.wantPauses(1, "while late jobs come")
		}
		time.Sleep(time.Millisecond)
		r.wantPauses(0, "once none has come for long")
	})
}

func TestAWorkerThatHasRunForAWhileDoesNotScan(t *testing.T) {
	withScan(t, func(r *scanRig) {
		r.consider(false, false, time.Now())
		r.consider(true, true, time.Now().Add(scanWithin))
		r.wantPauses(0, "after late jobs")
	})
}
