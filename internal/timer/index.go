package timer

import (
	"container/heap"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// never is the due time of what is not to be fired.
const never = math.MaxInt64

// keyID stands for a key in less memory. Among ten million keys of one partition,
// the chance that two share an id is below 1e-15.
type keyID [12]byte

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func idOf(key []byte) (id keyID) {
	binary.LittleEndian.PutUint64(id[:], maphash.Bytes(seeds[0], key))
	binary.LittleEndian.PutUint32(id[8:], uint32(maphash.Bytes(seeds[1], key)))
	return id
}

// slot is all that memory holds of a timer: 32 bytes and no pointer.
type slot struct {
	due    int64 // Unix microseconds
	offset int64
	id     keyID
	lease  bool
	taken  bool // it has been due, and due is now the time of the next try
}

// micros rounds up, so that nothing is early.
func micros(t time.Time) int64 { return t.Add(time.Microsecond - 1).UnixMicro() }

// index is the live timers of one partition: a heap, earliest first, in which a
// key can be found. The zero value is empty.
type index struct {
	slots  []slot
	places map[keyID]int32

	leases, taken int // a lease that is taken counts as taken only
}

// apply takes in the partition's next record, and returns its slot if it has one.
// A malformed record is due at once, and one in a newer format never.
func (x *index) apply(raw *kgo.Record) (slot, bool) {
	if len(raw.Key) == 0 { // no tombstone could remove it; a compacted topic refuses it
		return slot{}, false
	}
	s := slot{id: idOf(raw.Key), offset: raw.Offset}
	x.remove(s.id)
	if raw.Value == nil {
		return slot{}, false
	}
	switch k, due, err := decodeHead(raw.Value); {
	case errors.Is(err, errNewerFormat):
		s.due = never
	case k == kindTick:
		return slot{}, false
	case err == nil:
		s.due, s.lease = micros(due), k == kindLease
	}
	x.insert(s)
	return s, true
}

// next returns the earliest due time.
func (x *index) next() int64 {
	if len(x.slots) == 0 {
		return never
	}
	return x.slots[0].due
}

// take returns up to limit timers that are due by now. They stay in the index,
// and are not returned again unless they are put back.
func (x *index) take(now int64, limit int) []slot {
	var due []slot
	for len(due) < limit && x.next() <= now {
		s := &x.slots[0]
		due = append(due, *s)
		x.tally(*s, -1)
		s.due, s.taken = never, true
		x.tally(*s, +1)
		heap.Fix(x, 0)
	}
	return due
}

// putBack has a taken timer tried again, unless it was replaced or deleted since.
func (x *index) putBack(s slot, at int64) {
	if place, ok := x.places[s.id]; ok && x.slots[place].offset == s.offset {
		x.slots[place].due = at
		heap.Fix(x, int(place))
	}
}

// forget removes a timer, unless it was replaced since.
func (x *index) forget(s slot) {
	if offset, ok := x.offset(s.id); ok && offset == s.offset {
		x.remove(s.id)
	}
}

func (x *index) offset(id keyID) (int64, bool) {
	place, ok := x.places[id]
	if !ok {
		return 0, false
	}
	return x.slots[place].offset, true
}

// counts visits only the timers that are due.
func (x *index) counts(now int64) Counts {
	c := Counts{Leases: x.leases, Due: x.taken}
	var visit func(place int)
	visit = func(place int) {
		if place >= len(x.slots) || x.slots[place].due > now {
			return
		}
		if s := x.slots[place]; !s.taken {
			c.Due++
			if s.lease {
				c.Leases--
			}
		}
		visit(2*place + 1)
		visit(2*place + 2)
	}
	visit(0)
	c.Waiting = len(x.slots) - c.Leases - c.Due
	return c
}

func (x *index) tally(s slot, change int) {
	if s.taken {
		x.taken += change
	} else if s.lease {
		x.leases += change
	}
}

func (x *index) insert(s slot) {
	if x.places == nil {
		x.places = map[keyID]int32{}
	}
	x.tally(s, +1)
	heap.Push(x, s)
}

func (x *index) remove(id keyID) {
	place, ok := x.places[id]
	if !ok {
		return
	}
	x.tally(heap.Remove(x, int(place)).(slot), -1)
	if cap(x.slots) > 4096 && len(x.slots) < cap(x.slots)/4 { // a map never shrinks by itself
		x.slots, x.places = slices.Clone(x.slots), make(map[keyID]int32, len(x.slots))
		for place, s := range x.slots {
			x.places[s.id] = int32(place)
		}
	}
}

func (x *index) Len() int { return len(x.slots) }

// Less keeps timers of one instant in the log's order, in which they are cheap to read.
func (x *index) Less(i, j int) bool {
	a, b := &x.slots[i], &x.slots[j]
	return a.due < b.due || a.due == b.due && a.offset < b.offset
}

func (x *index) Swap(i, j int) {
	x.slots[i], x.slots[j] = x.slots[j], x.slots[i]
	x.places[x.slots[i].id], x.places[x.slots[j].id] = int32(i), int32(j)
}

func (x *index) Push(s any) {
	x.places[s.(slot).id] = int32(len(x.slots))
	x.slots = append(x.slots, s.(slot))
}

func (x *index) Pop() any {
	last := x.slots[len(x.slots)-1]
	x.slots = x.slots[:len(x.slots)-1]
	delete(x.places, last.id)
	return last
}
