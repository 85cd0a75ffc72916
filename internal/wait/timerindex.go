package wait

import (
	"encoding/binary"
	"hash/maphash"
	"iter"
	"maps"
	"slices"

	"github.com/shareq-go/shareq/internal/wire"
)

// keyID stands for a timer's key in less memory. Among ten million keys of one partition,
// the chance that two share an id is below 1e-15.
type keyID = [12]byte

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func idOf(key []byte) (id keyID) {
	binary.LittleEndian.PutUint64(id[:], maphash.Bytes(seeds[0], key))
	binary.LittleEndian.PutUint32(id[8:], uint32(maphash.Bytes(seeds[1], key)))
	return id
}

// timerEntry is all that memory holds of a timer: 32 bytes and no pointer.
type timerEntry struct {
	due   int64
	ref   Ref
	id    keyID
	tag   wire.Tag
	flags timerFlags
}

type timerFlags uint8

const (
	isLease   timerFlags = 1 << iota
	firesOnce            // see firedTimers
	hadGrace             // see leaseGrace
	hasFailed            // a run of its job has
)

// before keeps timers of one instant in the log's order, in which they are cheap to read.
func (e *timerEntry) before(other *timerEntry) bool {
	return e.due < other.due || (e.due == other.due && e.ref < other.ref)
}

// lane is what a timer waits for.
type lane uint8

const (
	timedLane     lane = iota // its time, and then room
	urgentLane                // its time only: a lease, or a job with a verdict
	pausedLane                // the end of a pause
	resumedLane               // room only
	cancelledLane             // the next decision
	firingLane                // the end of its step
	newerLane                 // a later release
	laneCount
)

// place is a lane, and a position in that lane's heap.
type place uint32

const positionBits = 29

// children is how many each entry of a heap has. Every entry that moves costs a write to the map, so
// a flat heap is cheaper than a binary one; see the workload "delayed" of the benchmark.
const children = 8

func (p place) lane() lane    { return lane(p >> positionBits) }
func (p place) position() int { return int(p & (1<<positionBits - 1)) }

// timerIndex is the timers of one partition: for each lane a heap, earliest first, in which a
// key can be found. The zero value is empty. A pointer to an entry holds until the index next changes.
type timerIndex struct {
	lanes  [laneCount][]timerEntry
	places map[keyID]place
	most   int // timers since the map was made
	leases int // in the urgent lane
	failed int // in the timed lane
}

func (x *timerIndex) find(id keyID) (*timerEntry, lane) {
	at, found := x.places[id]
	if !found {
		return nil, laneCount
	}
	return &x.lanes[at.lane()][at.position()], at.lane()
}

// has reports whether a key's timer is still the one in a record.
func (x *timerIndex) has(id keyID, ref Ref) bool {
	e, _ := x.find(id)
	return e != nil && e.ref == ref
}

// firstDue returns the earliest time in a lane.
func (x *timerIndex) firstDue(l lane) int64 {
	if len(x.lanes[l]) == 0 {
		return Never
	}
	return x.lanes[l][0].due
}

func (x *timerIndex) all() iter.Seq2[lane, *timerEntry] {
	return func(yield func(lane, *timerEntry) bool) {
		for l := range laneCount {
			for i := range x.lanes[l] {
				if !yield(l, &x.lanes[l][i]) {
					return
				}
			}
		}
	}
}

// eachDue visits the timers of a lane that are due by now, and looks at few others.
func (x *timerIndex) eachDue(l lane, now int64, visit func(*timerEntry)) {
	var from func(position int)
	from = func(position int) {
		if position < len(x.lanes[l]) && x.lanes[l][position].due <= now {
			visit(&x.lanes[l][position])
			for child := range children {
				from(children*position + 1 + child)
			}
		}
	}
	from(0)
}

// add takes a timer whose key the index does not have.
func (x *timerIndex) add(l lane, e timerEntry) {
	if x.places == nil {
		x.places = map[keyID]place{}
	}
	x.count(l, e, +1)
	x.lanes[l] = append(x.lanes[l], e)
	x.settle(l, len(x.lanes[l])-1, e)
	x.most = max(x.most, len(x.places))
}

// remove returns the zero entry if the index does not have the key.
func (x *timerIndex) remove(id keyID) timerEntry {
	at, found := x.places[id]
	if !found {
		return timerEntry{}
	}
	l, heap := at.lane(), x.lanes[at.lane()]
	e, last := heap[at.position()], len(heap)-1
	x.count(l, e, -1)
	delete(x.places, id)
	x.lanes[l] = heap[:last]
	if at.position() < last {
		x.settle(l, at.position(), heap[last])
	}
	x.shrink(l)
	return e
}

func (x *timerIndex) count(l lane, e timerEntry, change int) {
	switch {
	case l == urgentLane && e.flags&isLease != 0:
		x.leases += change
	case l == timedLane && e.flags&hasFailed != 0:
		x.failed += change
	}
}

func (x *timerIndex) move(id keyID, to lane) { x.add(to, x.remove(id)) }

// settle puts an entry in a heap that has a hole at a position.
func (x *timerIndex) settle(l lane, hole int, e timerEntry) {
	heap := x.lanes[l]
	put := func(position int, e timerEntry) {
		heap[position] = e
		x.places[e.id] = place(l)<<positionBits | place(position)
	}
	for parent := (hole - 1) / children; hole > 0 && e.before(&heap[parent]); parent = (hole - 1) / children {
		put(hole, heap[parent])
		hole = parent
	}
	for first := children*hole + 1; first < len(heap); first = children*hole + 1 {
		earliest := first
		for child := first + 1; child < min(first+children, len(heap)); child++ {
			if heap[child].before(&heap[earliest]) {
				earliest = child
			}
		}
		if !heap[earliest].before(&e) {
			break
		}
		put(hole, heap[earliest])
		hole = earliest
	}
	put(hole, e)
}

// shrink gives back the memory of a backlog that is over. A map never does so by itself.
func (x *timerIndex) shrink(l lane) {
	if heap := x.lanes[l]; cap(heap) > shrinkFrom && len(heap) < cap(heap)/4 {
		x.lanes[l] = slices.Clone(heap)
	}
	if x.most > shrinkFrom && len(x.places) < x.most/4 {
		x.places, x.most = maps.Collect(maps.All(x.places)), len(x.places)
	}
}
