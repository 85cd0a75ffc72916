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

// indexEntry is all that memory holds of a timer: 32 bytes and no pointer.
type indexEntry struct {
	due    int64 // Unix microseconds
	offset int64
	id     keyID
	blocks uint16 // the record's size, in units of blockBytes
	lease  bool
	taken  bool // it has been due, and due is now the time of the next try
}

const blockBytes = 512

// bytes returns the size of the timer's record, rounded up.
func (e indexEntry) bytes() int64 { return int64(e.blocks) * blockBytes }

// micros rounds up, so that nothing is early.
func micros(t time.Time) int64 { return t.Add(time.Microsecond - 1).UnixMicro() }

// index is the live timers of one partition: a heap, earliest first, in which a
// key can be found. The zero value is empty.
type index struct {
	entries []indexEntry
	places  map[keyID]int32

	leases, taken, parked int // a lease that is taken counts as taken only
}

// apply takes in the partition's next record, and returns its entry if it has one.
// A malformed record is due at once, and one in a newer format never.
func (x *index) apply(raw *kgo.Record) (indexEntry, bool) {
	if len(raw.Key) == 0 { // no tombstone could remove it; a compacted topic refuses it
		return indexEntry{}, false
	}
	e := indexEntry{id: idOf(raw.Key), offset: raw.Offset}
	x.remove(e.id)
	if raw.Value == nil {
		return indexEntry{}, false
	}
	e.blocks = uint16(min((recordBytes(raw)+blockBytes-1)/blockBytes, math.MaxUint16))
	switch k, due, err := decodeHead(raw.Value); {
	case errors.Is(err, errNewerFormat):
		e.due = never
	case k == kindTick:
		return indexEntry{}, false
	case err == nil:
		e.due, e.lease = micros(due), k == kindLease
	}
	x.insert(e)
	return e, true
}

// next returns the earliest due time.
func (x *index) next() int64 {
	if len(x.entries) == 0 {
		return never
	}
	return x.entries[0].due
}

// take returns up to limit timers that are due by now. They stay in the index,
// and are not returned again unless they are put back.
func (x *index) take(now int64, limit int) []indexEntry {
	var due []indexEntry
	for len(due) < limit && x.next() <= now {
		e := &x.entries[0]
		due = append(due, *e)
		x.tally(*e, -1)
		e.due, e.taken = never, true
		x.tally(*e, +1)
		heap.Fix(x, 0)
	}
	return due
}

// putBack makes a timer due at a time, unless it was replaced or deleted since.
func (x *index) putBack(e indexEntry, at int64) {
	if place, ok := x.places[e.id]; ok && x.entries[place].offset == e.offset {
		x.tally(x.entries[place], -1)
		x.entries[place].due = at
		x.tally(x.entries[place], +1)
		heap.Fix(x, int(place))
	}
}

// forget removes a timer, unless it was replaced since.
func (x *index) forget(e indexEntry) {
	if offset, ok := x.offset(e.id); ok && offset == e.offset {
		x.remove(e.id)
	}
}

func (x *index) find(id keyID) (indexEntry, bool) {
	place, ok := x.places[id]
	if !ok {
		return indexEntry{}, false
	}
	return x.entries[place], true
}

func (x *index) offset(id keyID) (int64, bool) {
	e, ok := x.find(id)
	return e.offset, ok
}

// counts visits only the timers that are due.
func (x *index) counts(now int64) Counts {
	c := Counts{Leases: x.leases, Due: x.taken, Parked: x.parked}
	var visit func(place int)
	visit = func(place int) {
		if place >= len(x.entries) || x.entries[place].due > now {
			return
		}
		if e := x.entries[place]; !e.taken {
			c.Due++
			if e.lease {
				c.Leases--
			}
		}
		visit(2*place + 1)
		visit(2*place + 2)
	}
	visit(0)
	c.Waiting = len(x.entries) - c.Leases - c.Due - c.Parked
	return c
}

func (x *index) tally(e indexEntry, change int) {
	switch {
	case e.taken:
		x.taken += change
	case e.lease:
		x.leases += change
	case e.due == parked:
		x.parked += change
	}
}

func (x *index) insert(e indexEntry) {
	if x.places == nil {
		x.places = map[keyID]int32{}
	}
	x.tally(e, +1)
	heap.Push(x, e)
}

func (x *index) remove(id keyID) {
	place, ok := x.places[id]
	if !ok {
		return
	}
	x.tally(heap.Remove(x, int(place)).(indexEntry), -1)
	if cap(x.entries) > 4096 && len(x.entries) < cap(x.entries)/4 { // a map never shrinks by itself
		x.entries, x.places = slices.Clone(x.entries), make(map[keyID]int32, len(x.entries))
		for place, e := range x.entries {
			x.places[e.id] = int32(place)
		}
	}
}

func (x *index) Len() int { return len(x.entries) }

// Less keeps timers of one instant in the log's order, in which they are cheap to read.
func (x *index) Less(i, j int) bool {
	a, b := &x.entries[i], &x.entries[j]
	return a.due < b.due || (a.due == b.due && a.offset < b.offset)
}

func (x *index) Swap(i, j int) {
	x.entries[i], x.entries[j] = x.entries[j], x.entries[i]
	x.places[x.entries[i].id], x.places[x.entries[j].id] = int32(i), int32(j)
}

func (x *index) Push(e any) {
	x.places[e.(indexEntry).id] = int32(len(x.entries))
	x.entries = append(x.entries, e.(indexEntry))
}

func (x *index) Pop() any {
	last := x.entries[len(x.entries)-1]
	x.entries = x.entries[:len(x.entries)-1]
	delete(x.places, last.id)
	return last
}
