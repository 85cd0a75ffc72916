package wait

import (
	"iter"
	"slices"

	"github.com/shareq-go/shareq/internal/wire"
)

type state uint8

const (
	removed   state = iota // a hole in its list
	waiting                // for its turn
	cancelled              // and waiting to be dismissed
	sending                // its job is on its way to the retry topic
	sent                   // and has arrived
	marked                 // and the log says so
	ended                  // its job is gone, and the gate remembers it
)

func (s state) waits() bool { return s == waiting || s == cancelled }

// entry is all that memory holds of a job at a gate: 32 bytes.
type entry struct {
	wait     [12]byte
	state    state
	tag      wire.Tag
	ref      Ref
	*details // nil while the job waits only for its turn
}

type details struct {
	job wire.Identity
	// at is when a waiter arrived, when a holder was sent, or until when an end counts.
	at int64
	// checkedTo is an offset, of a unique rule's holder. The orders were asked about the holder after all entries
	// before it had been read. So no job among those was enqueued in place of a holder that is not known as cancelled.
	checkedTo       int64
	members         int32 // that a callback waits for
	extraCost       int32 // what it takes of a limit, beyond 1
	priority        int8  // of a job that has been chosen
	holderCancelled bool
	isUnstarted     bool // of a holder of a turn; see lead
	hasStarted      bool // likewise; see slotUse
}

func (e *entry) ownDetails() *details {
	if e.details == nil {
		e.details = new(details)
	}
	return e.details
}

func (e *entry) cost() int {
	if e.details == nil {
		return 1
	}
	return 1 + int(e.extraCost)
}

// searchable is the longest list in which an entry is found without a map.
const searchable = 16

// list is entries in the order of their adding. The zero value is empty. A pointer
// to an entry holds until the list next changes.
type list struct {
	entries []entry
	places  map[[12]byte]int32 // nil while the list is short
	first   int32              // the entries before it are removed
	count   int32
}

func (l *list) len() int { return int(l.count) }

func (l *list) front() *entry { return &l.entries[l.first] }

// place returns how far from the front an entry is at most, or -1 if it is not in the list.
func (l *list) place(wait [12]byte) int {
	if l.places == nil {
		return slices.IndexFunc(l.entries[l.first:], func(e entry) bool { return e.wait == wait && e.state != removed })
	}
	if i, ok := l.places[wait]; ok {
		return int(i - l.first)
	}
	return -1
}

func (l *list) find(wait [12]byte) *entry {
	if place := l.place(wait); place >= 0 {
		return &l.entries[int(l.first)+place]
	}
	return nil
}

func (l *list) all() iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for i := int(l.first); i < len(l.entries); i++ {
			if e := &l.entries[i]; e.state != removed && !yield(e) {
				return
			}
		}
	}
}

func (l *list) add(e entry) {
	l.entries = append(l.entries, e)
	l.count++
	if l.places != nil {
		l.places[e.wait] = int32(len(l.entries) - 1)
	} else if len(l.entries) > searchable {
		l.rebuild()
	}
}

func (l *list) remove(wait [12]byte) (e entry, found bool) {
	at := l.find(wait)
	if at == nil {
		return entry{}, false
	}
	e, *at = *at, entry{}
	delete(l.places, wait)
	l.count--
	if len(l.entries) > 2*l.len() {
		l.rebuild()
	}
	for l.count > 0 && l.front().state == removed {
		l.first++
	}
	return e, true
}

// rebuild drops the holes, and the memory that a map never gives back by itself.
func (l *list) rebuild() {
	fresh := list{count: l.count}
	if l.count > 0 {
		fresh.entries = make([]entry, 0, l.count)
	}
	if l.count > searchable/2 {
		fresh.places = make(map[[12]byte]int32, l.count)
	}
	for e := range l.all() {
		if fresh.places != nil {
			fresh.places[e.wait] = int32(len(fresh.entries))
		}
		fresh.entries = append(fresh.entries, *e)
	}
	*l = fresh
}
