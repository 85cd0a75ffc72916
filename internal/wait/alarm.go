package wait

import (
	"container/heap"
	"slices"

	"github.com/shareq-go/shareq/internal/wire"
)

// alarm is a time at which to look at an entry again. The entry may be gone by then.
type alarm struct {
	at  int64 // Unix microseconds
	key wire.EntryKey
}

// alarms is a heap, earliest first.
type alarms []alarm

func (a *alarms) set(at int64, key wire.EntryKey) { heap.Push(a, alarm{at, key}) }

func (a alarms) next() int64 {
	if len(a) == 0 {
		return Never
	}
	return a[0].at
}

func (a *alarms) take() alarm { return heap.Pop(a).(alarm) }

func (a alarms) Len() int           { return len(a) }
func (a alarms) Less(i, j int) bool { return a[i].at < a[j].at }
func (a alarms) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *alarms) Push(x any)        { *a = append(*a, x.(alarm)) }

func (a *alarms) Pop() any {
	rest, last := (*a)[:len(*a)-1], (*a)[len(*a)-1]
	if cap(rest) > shrinkFrom && len(rest) < cap(rest)/4 {
		rest = slices.Clone(rest)
	}
	*a = rest
	return last
}
