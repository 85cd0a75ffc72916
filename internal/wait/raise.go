package wait

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/rare"
	"github.com/shareq-go/shareq/internal/wire"
)

// A holder takes on the priority of the jobs that wait for its permit. Otherwise it could wait at its next gate behind
// every job of a middling priority, and the urgent ones with it. Its owner cannot tell where that gate is, so it writes a
// raise to every partition, and repeats that while it is needed. A raise is a tombstone with a header, and so leaves nothing to delete.
const (
	raiseKey    = "shareq-raise"
	headerRaise = "shareq-raise" // for each holder, the wait of its permit and a priority

	// raisePause is the time between two raises, and how long a job must have held its permit for one.
	raisePause = time.Second
	mostRaised = 2048 // by one record
)

var holderWasRaised = rare.Mark("a holder takes on the priority of a job that waits for its permit")

// raises is both sides of that.
type raises struct {
	spread   int               // the partitions that have gates
	watched  map[[12]byte]bool // the full gates that have had a job with a priority
	raiseAt  int64
	underWay int

	// byPermit finds a waiter by the wait of a permit that it holds. Some of its entries are gone.
	byPermit map[[12]byte]wire.EntryKey
	pruneAt  int
}

func (gs *gates) watchForInversion(g *gate, now int64) {
	if !g.hadPriorities {
		return
	}
	if len(gs.raises.watched) == 0 {
		gs.raises.watched, gs.raises.raiseAt = map[[12]byte]bool{}, now+raisePause.Microseconds()
	}
	gs.raises.watched[g.id] = true
}

func (rs *raises) next() int64 {
	if len(rs.watched) == 0 {
		return Never
	}
	return rs.raiseAt
}

func (gs *gates) raiseHolders(r *round) {
	rs := &gs.raises
	if rs.next() > r.now {
		return
	}
	if rs.raiseAt = r.now + raisePause.Microseconds(); rs.underWay > 0 { // some partition does not answer
		return
	}
	var raised []byte
	inOrder := func(a, b [12]byte) int { return bytes.Compare(a[:], b[:]) } // so that a seed fixes a simulation
	for _, id := range slices.SortedFunc(maps.Keys(rs.watched), inOrder) {
		if g := gs.byID[id]; g != nil && g.waiting.len() > 0 {
			raised = g.appendRaises(raised, r.now)
		} else {
			delete(rs.watched, id)
		}
	}
	for partition := 0; partition < rs.spread && len(raised) > 0; partition++ {
		rs.underWay++
		r.add(Step{action: writeRaise, at: int64(partition), message: new(string(raised))})
	}
}

const raiseBytes = 12 + 1

func (g *gate) appendRaises(raised []byte, now int64) []byte {
	waiter, priority := g.waiting.firstUpTo(wire.MaxPriority)
	for e := range g.held.all() {
		if waiter == nil || len(raised) == mostRaised*raiseBytes {
			break
		}
		if e.state != ended && e.priority < priority && e.at <= now-raisePause.Microseconds() {
			raised = append(append(raised, e.wait[:]...), byte(priority))
		}
	}
	return raised
}

func raiseRecord(raised string) *kgo.Record {
	return &kgo.Record{Key: []byte(raiseKey), Headers: []kgo.RecordHeader{{Key: headerRaise, Value: []byte(raised)}}}
}

// notePermits takes a waiter that has just been added.
func (gs *gates) notePermits(key wire.EntryKey, permits [][12]byte) {
	rs := &gs.raises
	for _, permit := range permits {
		if rs.byPermit == nil {
			rs.byPermit = map[[12]byte]wire.EntryKey{}
		}
		rs.byPermit[permit] = key
	}
	if len(rs.byPermit) <= rs.pruneAt {
		return
	}
	live := map[[12]byte]wire.EntryKey{}
	for permit, waiter := range rs.byPermit {
		if gs.waiter(waiter) != nil {
			live[permit] = waiter
		}
	}
	rs.byPermit, rs.pruneAt = live, 2*len(live)+64
}

func (gs *gates) applyRaise(raw *kgo.Record) {
	for raised := headerValue(raw, headerRaise); len(raised) >= raiseBytes; raised = raised[raiseBytes:] {
		key, priority := gs.raises.byPermit[[12]byte(raised)], min(int8(raised[raiseBytes-1]), wire.MaxPriority)
		g := gs.byID[key.Gate]
		if g == nil {
			continue
		}
		if e, rank := g.waiting.locate(key.Wait); e != nil && rank < priority {
			holderWasRaised.Reach()
			g.notePriority(RefOf(raw))
			g.waiting.move(key.Wait, priority)
			gs.noteChange(g)
		}
	}
}
