package pool

import (
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// job is run by calling it.
type job func()

type testList struct {
	*List[job]
	rooms int
}

// startPool returns a pool of one slot.
func startPool(t *testing.T, lists int) (*Pool[job], []*testList) {
	p := New[job](1, NewBudget(1000))
	var all []*testList
	for range lists {
		l := new(testList)
		l.List = p.NewList(func(_ int, run job) { run() }, func() { l.rooms++ })
		all = append(all, l)
	}
	p.Start()
	t.Cleanup(p.Close)
	return p, all
}

func (l *testList) add(bytes int, run job) {
	l.Push([]Item[job]{{Job: run, Bytes: bytes, Since: time.Now()}}, 0)
	synctest.Wait()
}

func TestAnEarlierListGoesFirstAndOnlyWaitingJobsAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, lists := startPool(t, 2)
		var order []string
		gate := make(chan struct{})
		lists[1].add(100, func() { <-gate })
		lists[1].add(20, func() { order = append(order, "a") })
		lists[1].add(30, func() { order = append(order, "b") })
		lists[0].add(40, func() { order = append(order, "first") })
		if used, load := p.Budget().Used(), p.Load(); used != 90 || load.Busy != 1 || load.Ready != 3 || lists[1].Running() != 1 {
			t.Errorf("%d bytes are counted, with the load %+v", used, load)
		}
		freed := p.Budget().Freed()
		close(gate)
		<-freed
		synctest.Wait()
		if !slices.Equal(order, []string{"first", "a", "b"}) || p.Budget().Used() != 0 || p.Load().Busy != 0 {
			t.Errorf("ran %v, and %d bytes are left", order, p.Budget().Used())
		}
	})
}

func TestAPausedListNeitherStartsNorFetches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, lists := startPool(t, 2)
		l, ran := lists[0], 0
		first, second := l.Pause(), l.Pause()
		if demand, _ := l.Demand(); demand > 0 {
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
		if demand, _ := l.Demand(); demand != 1 || l.rooms != 1 {
			t.Errorf("after the pause it asks for %d, and had room %d times", demand, l.rooms)
		}
		resume := l.Pause()
		l.add(1, func() { ran += 10 })
		l.onRoom = func() {}
		resume()
		if synctest.Wait(); ran != 11 {
			t.Errorf("ran %d", ran)
		}
	})
}

func TestJobsAreTakenBackByAgeAndAtTheClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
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
		l.Expect(1)
		if left := l.Close(); len(left) != 2 || l.Push([]Item[job]{{Bytes: 5}}, 1) || p.Budget().Used() != 0 || p.Load().Ready != 0 {
			t.Errorf("the close left %v, %d bytes and the load %+v", left, p.Budget().Used(), p.Load())
		}
	})
}

func TestASlotOutlivesAJobThatEndsItsGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, lists := startPool(t, 1)
		ran := false
		lists[0].add(1, runtime.Goexit)
		lists[0].add(1, func() { ran = true })
		if !ran || p.Load().Busy != 0 {
			t.Errorf("ran: %t; the load is %+v", ran, p.Load())
		}
	})
}

func TestLargeJobsAreNotFetchedFarAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for bytes, want := range map[int]int{1: 100, 100: 5} {
			p, lists := startPool(t, 1)
			for range 100 {
				lists[0].add(bytes, func() {})
			}
			if load, _ := p.Measure(time.Millisecond, 0); load.Prefetch != want {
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
