package wait

import (
	"cmp"
	"iter"
	"slices"

	"github.com/shareq-go/shareq/internal/wire"
)

// A waiter's rank is its priority, or one of these once it has been chosen; see grants.go.
const (
	granting int8 = wire.MaxPriority + 1 + iota // its grant is being written
	granted
)

// line is the waiters of a gate: the highest rank first, and those of one rank as they came. The
// zero value is empty. A pointer to an entry holds until the line next changes.
type line struct {
	plain list   // those of rank 0
	ranks *ranks // nil while there are no others, as at most gates
}

type ranks struct {
	lists       []rankedList // the highest first; none is empty
	count       int
	grantedCost int // with that of the waiters whose grant is being written
}

type rankedList struct {
	rank int8
	list
}

func (l *line) len() int {
	if l.ranks == nil {
		return l.plain.len()
	}
	return l.plain.len() + l.ranks.count
}

// lists yields those that are not empty, the highest first.
func (l *line) lists(yield func(rank int8, _ *list) bool) {
	var others []rankedList
	if l.ranks != nil {
		others = l.ranks.lists
	}
	i := 0
	for ; i < len(others) && others[i].rank > 0; i++ {
		if !yield(others[i].rank, &others[i].list) {
			return
		}
	}
	if l.plain.len() > 0 && !yield(0, &l.plain) {
		return
	}
	for ; i < len(others); i++ {
		if !yield(others[i].rank, &others[i].list) {
			return
		}
	}
}

func (l *line) all() iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for _, waiters := range l.lists {
			for e := range waiters.all() {
				if !yield(e) {
					return
				}
			}
		}
	}
}

// front returns the first waiter, or nil.
func (l *line) front() *entry {
	e, _ := l.firstUpTo(granted)
	return e
}

// firstUpTo returns the first waiter that has at most some rank, or nil.
func (l *line) firstUpTo(highest int8) (_ *entry, rank int8) {
	for rank, waiters := range l.lists {
		if rank <= highest {
			return waiters.front(), rank
		}
	}
	return nil, 0
}

// oldest returns the waiter that came first of those without a grant, or nil.
func (l *line) oldest() (oldest *entry) {
	for rank, waiters := range l.lists {
		if rank <= wire.MaxPriority && (oldest == nil || waiters.front().ref < oldest.ref) {
			oldest = waiters.front()
		}
	}
	return oldest
}

// hasPriorities reports whether some waiter without a grant has a priority other than 0.
func (l *line) hasPriorities() bool {
	return l.ranks != nil && l.ranks.lists[len(l.ranks.lists)-1].rank <= wire.MaxPriority
}

// grants returns how many waiters have a grant or are getting one, and their cost.
func (l *line) grants() (count, cost int) {
	for rank, waiters := range l.lists {
		if rank > wire.MaxPriority {
			count, cost = count+waiters.len(), l.ranks.grantedCost
		}
	}
	return count, cost
}

// locate returns a waiter and its rank, or nil.
func (l *line) locate(wait [12]byte) (_ *entry, rank int8) {
	for rank, waiters := range l.lists {
		if e := waiters.find(wait); e != nil {
			return e, rank
		}
	}
	return nil, 0
}

// place returns how far from the front a waiter is at most, or -1 if it is not in the line.
func (l *line) place(wait [12]byte) int {
	ahead := 0
	for _, waiters := range l.lists {
		if place := waiters.place(wait); place >= 0 {
			return ahead + place
		}
		ahead += waiters.len()
	}
	return -1
}

func (r *ranks) search(rank int8) (index int, found bool) {
	return slices.BinarySearchFunc(r.lists, rank, func(l rankedList, rank int8) int { return cmp.Compare(rank, l.rank) })
}

func (l *line) add(e entry, rank int8) {
	if rank == 0 {
		l.plain.add(e)
		return
	}
	if l.ranks == nil {
		l.ranks = new(ranks)
	}
	r := l.ranks
	i, found := r.search(rank)
	if !found {
		r.lists = slices.Insert(r.lists, i, rankedList{rank: rank})
	}
	r.lists[i].add(e)
	r.count++
	if rank > wire.MaxPriority {
		r.grantedCost += e.cost()
	}
}

// remove returns an entry in the state removed if the line does not have it.
func (l *line) remove(wait [12]byte) (e entry, rank int8) {
	if l.ranks != nil {
		_, rank = l.locate(wait)
	}
	if rank == 0 {
		e, _ = l.plain.remove(wait)
		return e, 0
	}
	r := l.ranks
	i, _ := r.search(rank)
	e, _ = r.lists[i].remove(wait)
	r.count--
	if rank > wire.MaxPriority {
		r.grantedCost -= e.cost()
	}
	if r.lists[i].len() == 0 {
		r.lists = slices.Delete(r.lists, i, i+1)
	}
	if r.count == 0 {
		l.ranks = nil
	}
	return e, rank
}

// move puts a waiter behind the others of another rank. One that is chosen keeps its priority in its details.
func (l *line) move(wait [12]byte, to int8) {
	e, from := l.remove(wait)
	if to > wire.MaxPriority && from <= wire.MaxPriority {
		e.ownDetails().priority = from
	}
	l.add(e, to)
}
