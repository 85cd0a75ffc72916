package wait

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/wire"
)

// noteSent takes the news that the retry topic has a holder's job.
func (gs *gates) noteSent(key wire.EntryKey, now int64) {
	if e := gs.holder(key); e != nil && e.state == sending {
		e.state = sent
		if gs.byID[key.Gate].tenant == nil { // a turn's time in transit counts from its decision
			e.at = now
		}
		gs.unmarked = append(gs.unmarked, alarm{at: now, key: key})
	}
}

// HasUnmarked reports whether Marks may have something to return, now or later.
func (m *Machine) HasUnmarked() bool { return len(m.gates.unmarked)+len(m.homes.unmarked) > 0 }

// Marks returns the steps that tell the next owner which jobs were sent by a time, so that it does not
// send them again. A job that has ended since needs none, so it pays to wait a moment.
func (m *Machine) Marks(sentBy time.Time) (steps []Step) {
	gs := &m.gates
	for len(gs.unmarked) > 0 && gs.unmarked[0].at <= sentBy.UnixMicro() {
		first := gs.unmarked[0]
		gs.unmarked = gs.unmarked[1:]
		if e := gs.holder(first.key); e != nil && e.state == sent {
			inForce := gs.byID[first.key.Gate].rule
			steps = append(steps, Step{action: writeMark, partition: m.cfg.Partition, key: first.key, at: first.at, rule: inForce})
		}
	}
	return m.homes.appendMarks(steps, m.cfg.Partition, sentBy.UnixMicro())
}

// Mark is the record which says that a permit's job has been sent. Whoever has the job knows that, and may write it.
type Mark struct {
	Permit wire.Permit
	At     time.Time
}

// Encode implements plan.Record. An owner deletes a mark that comes after its permit is back.
func (m Mark) Encode(int) (partlog.Write, error) {
	record := &kgo.Record{Key: recordKey(markPrefix, m.Permit.Key), Value: markValue(m.At.UnixMicro(), 0)}
	return partlog.WriteOf(m.Permit.Partition, record, nil), nil
}

// ProbeKey is that of a tombstone, which an owner writes for [Machine.HasLapsedLease], and one of gates before its first decision. One that could write no mark would
// send every unmarked job again, and so would each after it: a job that kills its owners would multiply for as long as the trouble lasts.
func ProbeKey() []byte { return []byte("shareq-probe") }
