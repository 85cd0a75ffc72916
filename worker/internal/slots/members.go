package slots

import (
	"slices"
	"sync"
)

// members is a queue's jobs of bulk handlers, from their start to their end.
type members struct {
	spares sync.Pool

	mu  sync.Mutex
	all []*member
}

func (ms *members) count() int {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	return len(ms.all)
}

func (ms *members) list() []*member {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	return slices.Clone(ms.all)
}

func (ms *members) remove(m *member) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	last := len(ms.all) - 1
	ms.all[last].index, ms.all[m.index] = m.index, ms.all[last]
	ms.all = slices.Delete(ms.all, last, last+1)
}

// add returns a member with no job, most often one that was recycled.
func (ms *members) add(x *Executor) *member {
	m, found := ms.spares.Get().(*member)
	if !found {
		m = &member{executor: x}
	}
	ms.mu.Lock()
	defer ms.mu.Unlock()
	m.index, ms.all = len(ms.all), append(ms.all, m)
	return m
}

func (ms *members) recycle(m *member) {
	ms.remove(m)
	m.attempt = attempt{}
	m.slot.parked.Store(false)
	ms.spares.Put(m)
}
