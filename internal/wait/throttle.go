package wait

import (
	"crypto/rand"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/rare"
	"github.com/shareq-go/shareq/internal/wire"
)

var throttlesOverlapped = rare.Mark("a throttle lands after one that ends later")

// Throttle closes the gate of a permit until a time.
type Throttle struct {
	Permit wire.Permit
	Until  time.Time
}

// Encode returns the throttle under a new key. Under one key for each gate, compaction would keep the last and not the longest.
func (t Throttle) Encode(int) (partlog.Write, error) {
	key := wire.EntryKey{Gate: t.Permit.Key.Gate}
	_, _ = rand.Read(key.Wait[:]) // never fails
	head := gateHead{form: formThrottle, at: microsNotBefore(t.Until)}
	return partlog.WriteOf(t.Permit.Partition, &kgo.Record{Key: recordKey(throttlePrefix, key), Value: head.append(nil)}, nil), nil
}

// throttle is the one of a gate that ends last.
type throttle struct {
	wait  [12]byte
	until int64
	ref   Ref
}

// throttledUntil returns 0 for a gate that has no throttle, or whose rule has been removed.
func (gs *gates) throttledUntil(g *gate) int64 {
	if g.rule.Limit == unlimited {
		return 0
	}
	return gs.throttles[g.id].until
}

func (gs *gates) applyThrottle(key wire.EntryKey, until int64, ref Ref) {
	if earlier, found := gs.throttles[key.Gate]; found && earlier.wait != key.Wait {
		if earlier.until >= until {
			throttlesOverlapped.Reach()
			gs.discard(recordID{throttlePrefix, key}, ref)
			return
		}
		gs.discardThrottle(key.Gate)
	}
	if gs.throttles == nil {
		gs.throttles = map[[12]byte]throttle{}
	}
	gs.throttles[key.Gate] = throttle{wait: key.Wait, until: until, ref: ref}
	if !gs.observes {
		gs.alarms.set(until, key)
	}
}

func (gs *gates) applyUnthrottle(key wire.EntryKey) {
	if gs.throttles[key.Gate].wait == key.Wait {
		delete(gs.throttles, key.Gate)
		gs.noteChangeOf(key.Gate)
	}
}

func (gs *gates) discardThrottle(gate [12]byte) {
	t := gs.throttles[gate]
	delete(gs.throttles, gate)
	gs.discard(recordID{throttlePrefix, wire.EntryKey{Gate: gate, Wait: t.wait}}, t.ref)
}
