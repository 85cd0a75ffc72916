package pool

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shareq-go/shareq/internal/bubble"
)

func TestTheLastSlotIsKeptForAJobThatComesBack(t *testing.T) {
	for name, c := range map[string]struct {
		then func(back *testList, run job)
		want []string
	}{
		"until it is back": {want: []string{"back", "fetched"}, then: func(back *testList, run job) {
			back.add(1, run)
			back.queue.ExpectBack(-1)
		}},
		"until it gives up": {want: []string{"fetched"}, then: func(back *testList, _ job) { back.queue.ExpectBack(-1) }},
		"but not for long": {want: []string{"fetched"}, then: func(back *testList, _ job) {
			time.Sleep(keepFor + time.Millisecond)
			back.queue.Measure(keepFor, 0, 0)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				_, lists := startPool(t, 1)
				back, fetched := lists[0], &testList{List: lists[0].queue.NewList()}
				var order []string
				back.queue.ExpectBack(+1)
				fetched.add(1, func() { order = append(order, "fetched") })
				back.queue.Measure(time.Millisecond, 0, 0)
				if synctest.Wait(); len(order) > 0 {
					t.Fatal("a fetched job has taken the slot")
				}
				c.then(back, func() { order = append(order, "back") })
				if synctest.Wait(); !slices.Equal(order, c.want) {
					t.Errorf("ran %v, want %v", order, c.want)
				}
			})
		})
	}
}

func TestOnlyQuickJobsCallForOthersToBeFetchedAhead(t *testing.T) {
	for wasLong, want := range map[bool]int{false: 1, true: 0} {
		bubble.Test(t, func(t *testing.T) {
			p := New[job](1, NewBudget(1000))
			q := p.NewQueue(Rank{}, func(int, *Portion[job]) Result { return Result{Finished: 1, WasLong: wasLong} }, func() {})
			l := &testList{List: q.NewList()}
			p.Start()
			defer p.Close()
			l.add(1, nil)
			if load, _ := q.Measure(time.Millisecond, 0, 0); load.Prefetch != want {
				t.Errorf("after a job that was long (%t), %d are fetched ahead", wasLong, load.Prefetch)
			}
		})
	}
}
