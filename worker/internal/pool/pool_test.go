package pool

import (
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shareq-go/shareq/internal/bubble"
)

// job is run by calling it.
type job func()

type testList struct {
	*List[job]
	rooms int
}

func runJob(_ int, jobs *Portion[job]) Result {
	run, _ := jobs.Next()
	run()
	return Result{Finished: 1}
}

// startPool returns a pool of one slot, and a list of each of its queues, the highest priority first.
func startPool(t *testing.T, queues int) (*Pool[job], []*testList) {
	p := New[job](1, NewBudget(1000))
	var all []*testList
	for i := range queues {
		l := new(testList)
		l.List = p.NewQueue(Rank{Priority: -i}, runJob, func() { l.rooms++ }).NewList()
		all = append(all, l)
	}
	p.Start()
	t.Cleanup(p.Close)
	return p, all
}

func (l *testList) demand() int {
	jobs, _, _ := l.queue.Demand()
	return jobs
}

func (l *testList) add(bytes int, run job) {
	l.Push([]Item[job]{{Job: run, Bytes: bytes, Since: time.Now()}}, 0)
	synctest.Wait()
}

func TestAHigherQueueGoesFirstAndOnlyWaitingJobsAreCounted(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		p, lists := startPool(t, 2)
		var order []string
		gate := make(chan struct{})
		lists[1].add(100, func() { <-gate })
		lists[1].add(20, func() { order = append(order, "a") })
		lists[1].add(30, func() { order = append(order, "b") })
		lists[0].add(40, func() { order = append(order, "first") })
		if used := p.budget.Used(); used != 90 || p.Busy() != 1 || lists[1].Len() != 2 || lists[1].queue.Running() != 1 {
			t.Errorf("%d bytes are counted, with %d jobs running", used, p.Busy())
		}
		freed := p.budget.Freed()
		close(gate)
		<-freed
		synctest.Wait()
		if !slices.Equal(order, []string{"first", "a", "b"}) || p.budget.Used() != 0 || p.Busy() != 0 {
			t.Errorf("ran %v, and %d bytes are left", order, p.budget.Used())
		}
	})
}

func TestAPausedListNeitherStartsNorFetches(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		_, lists := startPool(t, 2)
		l, ran := lists[0], 0
		first, second := l.Pause(), l.Pause()
		if demand := l.demand(); demand > 0 {
			t.Errorf("it asks for %d", demand)
		}
		l.add(1, func() { ran += 10 })
		lists[1].add(1, func() { ran++ })
		first()
		first()
		synctest.Wait()
		if ran != 1 || l.rooms > 0 {
			t.Errorf("during the pause: ran %d, and had room %d times", ran, l.rooms)
		}
		l.TakeOldest(time.Now().Add(time.Second), 1)
		second()
		if demand := l.demand(); demand != 1 || l.rooms != 1 {
			t.Errorf("after the pause it asks for %d, and had room %d times", demand, l.rooms)
		}
		resume := l.Pause()
		l.add(1, func() { ran += 10 })
		resume()
		if synctest.Wait(); ran != 11 {
			t.Errorf("ran %d", ran)
		}
	})
}

func TestJobsAreTakenBackByAgeAndAtTheClose(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		p, lists := startPool(t, 1)
		l := lists[0]
		l.Pause()
		for bytes := 1; bytes <= 4; bytes++ {
			l.add(bytes, nil)
			time.Sleep(time.Second)
		}
		old := time.Now().Add(-2500 * time.Millisecond)
		if one, rest := l.TakeOldest(old, 1), l.TakeOldest(old, 10); len(one) != 1 || len(rest) != 1 || rest[0].Bytes != 2 {
			t.Errorf("took %v and %v", one, rest)
		}
		l.queue.Expect(1)
		if left := l.Close(); len(left) != 2 || l.Push([]Item[job]{{Bytes: 5}}, 1) || p.budget.Used() != 0 || l.queue.ready() != 0 {
			t.Errorf("the close left %v, %d bytes and %d jobs ready", left, p.budget.Used(), l.queue.ready())
		}
	})
}

func TestASlotOutlivesAJobThatEndsItsGoroutine(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		p, lists := startPool(t, 1)
		ran := false
		lists[0].add(1, runtime.Goexit)
		lists[0].add(1, func() { ran = true })
		if !ran || p.Busy() != 0 {
			t.Errorf("ran: %t; %d slots are busy", ran, p.Busy())
		}
	})
}

func TestLargeJobsAreNotFetchedFarAhead(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		for bytes, want := range map[int]int{1: 100, 100: 5} {
			_, lists := startPool(t, 1)
			for range 100 {
				lists[0].add(bytes, func() {})
			}
			if load, _ := lists[0].queue.Measure(time.Millisecond, 0, 0); load.Prefetch != want {
				t.Errorf("jobs of %d bytes are fetched %d ahead, want %d", bytes, load.Prefetch, want)
			}
		}
	})
}

func TestDemand(t *testing.T) {
	const plenty = 1 << 30
	for _, test := range []struct {
		load       Load
		free, want int
	}{
		{Load{Slots: 10}, plenty, 10},
		{Load{Slots: 10, Busy: 9}, plenty, 1},
		{Load{Slots: 10, Busy: 10}, plenty, 0},
		{Load{Slots: 10, Busy: 10, Ready: 80, Prefetch: 100}, plenty, 0},
		{Load{Slots: 10, Busy: 10, Ready: 20, Prefetch: 100}, plenty, 80},
		{Load{Slots: 10, Busy: 10, Prefetch: 5000}, plenty, 5000},
		{Load{Slots: 10, JobBytes: 100}, 350, 4},
		{Load{Slots: 10, JobBytes: 100}, 1, 1},
		{Load{Slots: 10}, 0, 0},
	} {
		if got := test.load.Demand(test.free); got != test.want {
			t.Errorf("%+v with %d bytes free demands %d, want %d", test.load, test.free, got, test.want)
		}
	}
}

func TestOnlyOneListReservesThePool(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		_, lists := startPool(t, 2)
		lists[0].queue.Measure(time.Millisecond, 0, time.Minute)
		if lists[1].Reserve(time.Minute) != nil {
			t.Error("the pool is reserved although another queue has a long job")
		}
		release := lists[1].Reserve(time.Hour)
		if lists[0].Reserve(time.Hour) != nil {
			t.Error("the pool is reserved twice")
		}
		var order []string
		lists[0].add(1, func() { order = append(order, "other") })
		lists[1].add(1, func() { order = append(order, "reserved") })
		release()
		if synctest.Wait(); !slices.Equal(order, []string{"reserved", "other"}) {
			t.Errorf("ran %v", order)
		}
	})
}

func TestAQueueThatFillsTheBudgetLeavesTheOthersTheirReserve(t *testing.T) {
	whole := NewSharedBudget(1000)
	full, other := whole.newPart(), whole.newPart()
	if full.Add(2000); full.Free() > 0 || other.Free() != 125 {
		t.Errorf("%d and %d bytes are free", full.Free(), other.Free())
	}
	if full.close(); other.Free() != 750 {
		t.Errorf("%d bytes are free once the queue has gone", other.Free())
	}
}
