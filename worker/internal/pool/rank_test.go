package pool

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shareq-go/shareq/internal/bubble"
)

const roundTrip = 2 * time.Millisecond

// source stands in for a runner: it fetches a queue's demand from a backlog, in fake time.
type source struct {
	*Queue[job]
	list    *List[job]
	work    time.Duration
	backlog atomic.Int64
	hung    atomic.Bool
	wake    chan struct{}

	mu                   sync.Mutex
	starts, active, most int
	slotTime             time.Duration
}

type simulation struct {
	*Pool[job]
	ctx     context.Context
	running sync.WaitGroup
}

func simulate(t *testing.T, slots int, test func(*testing.T, *simulation)) {
	bubble.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		s := &simulation{Pool: New[job](slots, NewSharedBudget(1<<30)), ctx: ctx}
		s.Start()
		defer s.serving.Wait()
		defer s.Close()
		defer s.running.Wait()
		defer cancel()
		test(t, s)
	})
}

func (s *simulation) sleep(d time.Duration) bool {
	select {
	case <-s.ctx.Done():
	case <-time.After(d):
	}
	return s.ctx.Err() == nil
}

func (s *simulation) add(rank Rank, work time.Duration, backlog int64) *source {
	src := &source{work: work, wake: make(chan struct{}, 1)}
	src.backlog.Store(backlog)
	src.Queue = s.NewQueue(rank, runJob, src.signal)
	src.list = src.NewList()
	src.ExpectStart()
	s.running.Go(func() { s.fetch(src) })
	s.running.Go(func() {
		for s.sleep(10 * time.Millisecond) {
			src.Measure(10*time.Millisecond, roundTrip, 0)
			src.signal()
		}
	})
	return src
}

func (src *source) signal() {
	select {
	case src.wake <- struct{}{}:
	default:
	}
}

func (s *simulation) fetch(src *source) {
	for s.sleep(time.Microsecond) {
		asked, _, _ := src.Demand()
		if asked == 0 || src.hung.Load() {
			src.SetSupply(max(src.knownSupply(), Unchecked))
			select {
			case <-s.ctx.Done():
			case <-src.wake:
			}
			continue
		}
		s.sleep(roundTrip)
		got := min(asked, int(src.backlog.Load()))
		src.backlog.Add(int64(-got))
		items := make([]Item[job], got)
		for i := range items {
			items[i].Job = func() { s.run(src) }
		}
		src.Expect(got)
		src.list.Push(items, got)
		if got == asked {
			src.SetSupply(Backlogged)
		} else {
			src.SetSupply(Drained)
		}
	}
}

func (src *source) knownSupply() Supply {
	src.pool.mu.Lock()
	defer src.pool.mu.Unlock()
	return src.supply
}

func (s *simulation) run(src *source) {
	src.mu.Lock()
	src.starts++
	src.active++
	src.most = max(src.most, src.active)
	src.mu.Unlock()
	s.sleep(src.work)
	src.mu.Lock()
	defer src.mu.Unlock()
	src.active--
	src.slotTime += src.work
}

// take returns the starts and the slot time since it was last called.
func (src *source) take() (starts int, slotTime time.Duration) {
	src.mu.Lock()
	defer src.mu.Unlock()
	starts, slotTime = src.starts, src.slotTime
	src.starts, src.slotTime = 0, 0
	return starts, slotTime
}

const endless = math.MaxInt32

func TestSlotTimeFollowsTheWeights(t *testing.T) {
	for _, c := range []struct {
		slots        int
		heavy, light time.Duration
	}{
		{20, 50 * time.Millisecond, 50 * time.Millisecond},
		{20, 50 * time.Millisecond, 500 * time.Millisecond},
		{20, 500 * time.Millisecond, 50 * time.Millisecond},
		{2, 100 * time.Millisecond, 100 * time.Millisecond},
		{1, 100 * time.Millisecond, time.Second},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			simulate(t, c.slots, func(t *testing.T, s *simulation) {
				const watch = 30 * time.Second
				heavy, light := s.add(Rank{Weight: 3}, c.heavy, endless), s.add(Rank{}, c.light, endless)
				time.Sleep(watch)
				_, heavyTime := heavy.take()
				_, lightTime := light.take()
				all := (heavyTime + lightTime).Seconds()
				if part, busy := heavyTime.Seconds()/all, all/watch.Seconds()/float64(c.slots); math.Abs(part-0.75) > 0.03 || busy < 0.93 {
					t.Errorf("the heavier queue has %.3f of the slot time, and the slots are %.3f busy", part, busy)
				}
			})
		})
	}
}

func TestAnIdleQueueSavesUpNoSlotTime(t *testing.T) {
	simulate(t, 10, func(t *testing.T, s *simulation) {
		steady, late := s.add(Rank{}, 100*time.Millisecond, endless), s.add(Rank{}, 100*time.Millisecond, 0)
		time.Sleep(30 * time.Second)
		steady.take()
		late.backlog.Store(endless)
		time.Sleep(2 * time.Second)
		steadyStarts, _ := steady.take()
		if lateStarts, _ := late.take(); steadyStarts < 80 || lateStarts < 80 {
			t.Errorf("of about 200 starts, the queues have %d and %d", steadyStarts, lateStarts)
		}
	})
}

func TestAFreeSlotWaitsForAHigherQueuesNextFetch(t *testing.T) {
	for _, work := range []time.Duration{10 * time.Millisecond, time.Second} {
		simulate(t, 10, func(t *testing.T, s *simulation) {
			low, high := s.add(Rank{}, work, endless), s.add(Rank{Priority: 1}, work, 0)
			time.Sleep(5*work + work/2)
			if starts, _ := low.take(); starts == 0 {
				t.Fatal("the low queue does not run beside an idle one")
			}
			high.backlog.Store(endless)
			time.Sleep(30 * time.Millisecond)
			low.take()
			time.Sleep(10 * time.Second)
			if starts, _ := low.take(); starts > 0 {
				t.Errorf("%d low jobs of %v have started beside a higher backlog", starts, work)
			}
			high.backlog.Store(0)
			time.Sleep(3 * time.Second)
			if starts, _ := low.take(); starts < 10 {
				t.Errorf("%d low jobs of %v have started since", starts, work)
			}
		})
	}
}

func TestACappedQueueLeavesTheOtherSlotsToLowerOnes(t *testing.T) {
	simulate(t, 10, func(t *testing.T, s *simulation) {
		high, low := s.add(Rank{Priority: 1, MaxSlots: 3}, 100*time.Millisecond, endless), s.add(Rank{}, 100*time.Millisecond, endless)
		time.Sleep(10 * time.Second)
		highStarts, _ := high.take()
		lowStarts, _ := low.take()
		high.mu.Lock()
		defer high.mu.Unlock()
		if high.most != 3 || highStarts < 285 || lowStarts < 665 {
			t.Errorf("the capped queue has had %d slots at once and %d starts, and the other %d", high.most, highStarts, lowStarts)
		}
	})
}

func TestSlotsAreNotKeptForAQueueWhoseJobsDoNotCome(t *testing.T) {
	simulate(t, 10, func(t *testing.T, s *simulation) {
		high, low := s.add(Rank{Priority: 1}, 100*time.Millisecond, endless), s.add(Rank{}, 100*time.Millisecond, endless)
		time.Sleep(time.Second)
		high.hung.Store(true)
		time.Sleep(5 * time.Second)
		if starts, _ := low.take(); starts < 430 {
			t.Errorf("%d of about 500 low jobs have started", starts)
		}
	})
}
