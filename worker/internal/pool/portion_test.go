package pool

import (
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/shareq-go/shareq/internal/bubble"
)

// floodJobs are numbered from 0. The slow ones lie far enough in for their slots to have portions.
const floodJobs = 1000

// flood is a pool whose jobs are quick, but for some that wait until they are let go.
type flood struct {
	*List[int]
	letGo  chan struct{}
	pushed weak.Pointer[Item[int]]

	mu       sync.Mutex
	started  []int
	portions int
}

func startFlood(t *testing.T, slots int, slow ...int) *flood {
	p := New[int](slots, NewBudget(floodJobs))
	f := &flood{letGo: make(chan struct{})}
	f.List = p.NewQueue(Rank{}, func(_ int, jobs *Portion[int]) (result Result) {
		f.note(func() { f.portions++ })
		for job, found := jobs.Next(); found; job, found = jobs.Next() {
			f.note(func() { f.started = append(f.started, job) })
			result.Finished++
			if result.WasQuick = !slices.Contains(slow, job); !result.WasQuick {
				<-f.letGo
			}
		}
		return result
	}, func() {}).NewList()
	items := make([]Item[int], floodJobs)
	for i := range items {
		items[i] = Item[int]{Job: i, Bytes: 1, Since: time.Now()}
	}
	f.pushed = weak.Make(&items[0])
	f.Push(items, 0)
	p.Start()
	t.Cleanup(p.Close)
	synctest.Wait()
	return f
}

func (f *flood) note(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *flood) finish() {
	close(f.letGo)
	synctest.Wait()
}

func TestQuickJobsAreTakenManyAtOnceAndInOrder(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		f := startFlood(t, 1, 300)
		f.queue.Measure(time.Millisecond, 0, 0)
		f.finish()
		_, load, _ := f.queue.Demand()
		if len(f.started) != floodJobs || !slices.IsSorted(f.started) || f.portions > floodJobs/20 || load.Ready != 0 || f.pool.budget.Used() != 0 {
			t.Errorf("%d started in %d portions, and %d are ready in %d bytes", len(f.started), f.portions, load.Ready, f.pool.budget.Used())
		}
	})
}

func TestASlowJobHoldsUpNoneOfItsPortion(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		f := startFlood(t, 3, 300, 700)
		defer f.finish()
		if slices.Sort(f.started); len(slices.Compact(f.started)) != floodJobs || len(f.started) != floodJobs {
			t.Errorf("there were %d starts", len(f.started))
		}
	})
}

func TestTheSlotThatEmptiesAListWakesAnotherForTheJobsOnLoan(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		p := New[int](3, NewBudget(floodJobs))
		defer p.Close()
		list := p.NewQueue(Rank{}, nil, func() {}).NewList()
		sleeper := new(Portion[int])
		go p.next(nil, Result{}, sleeper)
		synctest.Wait()

		// One slot has job 0, and 1 on loan. Of the two that it left, another slot has finished one.
		p.mu.Lock()
		list.pushes, list.length, p.busy = [][]Item[int]{{{Job: 0}, {Job: 1}, {Job: 2}, {Job: 3}}}, 4, 1
		(&Portion[int]{size: 1}).fill(list)
		list.pop()
		p.mu.Unlock()

		p.next(nil, Result{}, new(Portion[int]))
		synctest.Wait()
		if job, found := sleeper.Next(); job != 1 || !found {
			t.Errorf("the free slot has job %d: %v", job, found)
		}
	})
}

func TestASlowJobKeepsNoOtherInMemory(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		f := startFlood(t, 3, 300, 700)
		defer f.finish()
		if runtime.GC(); f.pushed.Value() != nil {
			t.Error("the jobs' slice is still in use")
		}
	})
}

func TestLentJobsComeBackForWhoeverStopsOrCountsTheirList(t *testing.T) {
	for name, c := range map[string]struct {
		act   func(*flood) (taken int)
		stops bool
	}{
		"a measure":        {act: func(f *flood) int { f.queue.Measure(time.Millisecond, 0, 0); return 0 }},
		"another list":     {act: func(f *flood) int { f.queue.NewList().Push(nil, 0); return 0 }},
		"the list's pause": {act: func(f *flood) int { f.Pause(); return 0 }, stops: true},
		"the pool's pause": {act: func(f *flood) int { f.pool.Pause(); return 0 }, stops: true},
		"a reservation":    {act: func(f *flood) int { f.queue.NewList().Reserve(time.Hour); return 0 }, stops: true},
		"the list's end":   {act: func(f *flood) int { return len(f.Close()) }, stops: true},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				const slow, behind = 300, floodJobs - 301
				f := startFlood(t, 1, slow)
				if f.Len() >= behind {
					t.Error("no job is on loan")
				}
				if waiting := c.act(f) + f.Len(); waiting != behind || f.pool.budget.Used() != f.Len() {
					t.Errorf("%d jobs wait, and %d bytes are counted", waiting, f.pool.budget.Used())
				}
				if f.finish(); c.stops && len(f.started) != slow+1 {
					t.Errorf("%d jobs have started", len(f.started))
				}
			})
		})
	}
}
