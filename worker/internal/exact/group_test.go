package exact

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
)

const session = 5 * time.Second

// waits is a partition of the timers or the gates, as its owners' group has it.
type waits struct {
	*log
	holds    wait.Topic
	owner    *owner // nil while it has none
	bookmark int64  // the offset of its last snapshot, or -1

	sentBy map[string]*owner // who last sent the job of each key
}

// assignWaits is the group's coordinator. It waits for a member to give a partition up, but not for one that
// is silent. That one goes on for a moment when it is back, and so does what it had begun.
func (w *world) assignWaits() {
	w.after(10*tick, w.assignWaits)
	isMember := func(p *process) bool { return p != nil && w.now.Sub(p.heardAt) < session }
	members := slices.DeleteFunc(slices.Clone(w.processes), func(p *process) bool { return !isMember(p) || p.isDraining() })
	for i, partition := range w.waits {
		var chosen *process
		if len(members) > 0 {
			chosen = members[i%len(members)]
		}
		switch o := partition.owner; {
		case o != nil && isMember(o.process):
			o.isLeaving = o.isLeaving || o.process != chosen
		case chosen != nil:
			partition.owner = &owner{process: chosen, waits: partition, graceRounds: w.random.IntN(4)}
			chosen.owners = append(chosen.owners, partition.owner)
			w.history.note(w.now, "%v owns %s/%d", chosen, partition.topic.name, partition.number)
		default:
			partition.owner = nil
		}
	}
}

// noteSend is told that an owner, having read up to an offset, sends the job of a wait. Only a
// change of owner may double that, and only if the next cannot know what the last has done.
func (o *owner) noteSend(raw, job *kgo.Record, read int64) {
	key := string(raw.Key)
	if _, isTimer := wait.TimerOf(raw); o.holds == wait.Timers && !isTimer { // the ticks of a schedule are checked at the end
		return
	}
	if o.holds == wait.Gates && raw.Key[0] == 'h' { // a home's copies may be doubled freely, but a lapse repeats a run
		if sent, _ := wire.ParseCopy(job); sent.Ticket.Has(wire.AfterLapse) || o.sentBy[key] != nil && o.sentBy[key] != o {
			o.excuse(job, "its home sends it again")
		}
		return
	}
	knowsOfIt := slices.ContainsFunc(o.records, func(r *kgo.Record) bool {
		isMark := o.holds == wait.Gates && r.Key[0] == 'm' && bytes.Equal(r.Key[1:], raw.Key[1:])
		return r.Offset < read && (isMark || (r.Value == nil && string(r.Key) == key))
	})
	lostItsMark := slices.ContainsFunc(o.records, func(r *kgo.Record) bool {
		return r.Offset < read && r.Value == nil && r.Key[0] == 'm' && bytes.Equal(r.Key[1:], raw.Key[1:])
	})
	switch last := o.sentBy[key]; {
	case last == nil && isLease(raw):
		o.excuse(job, "its lease has run out")
	case last == nil:
	case lostItsMark: // of two owners at once, one has dismissed the job that the other has sent
		o.excuse(job, "its mark was deleted")
	case last == o || knowsOfIt:
		o.fail("job %d is sent again from %s/%d/%d, by an owner that knows that it has been", o.planOf(job.Value).Job, raw.Topic, raw.Partition, raw.Offset)
	default:
		o.excuse(job, "a second owner sends it")
	}
}

func isLease(raw *kgo.Record) bool {
	timer, _ := wait.TimerOf(raw)
	return timer.Lease
}

// pacer is a [wait.Room] for all owners of a process.
type pacer struct {
	*process
	pace      wait.Pace
	allowance int
	readAt    time.Time
}

func (p *pacer) look() {
	if p.now.Sub(p.readAt) < 4*tick && p.allowance > 0 {
		return
	}
	reading := wait.Reading{Known: p.random.IntN(10) > 0, Workers: p.Workers, Slots: p.Slots, Idle: p.slots.demand()}
	for _, s := range p.shared {
		if s.topic.name == p.names.Retry {
			reading.Backlog, reading.Written = reading.Backlog+s.backlog(), reading.Written+s.end
		}
	}
	p.allowance, _ = p.pace.Observe(reading, p.now)
	p.readAt = p.now
}

func (p *pacer) Take() bool {
	if p.allowance == 0 {
		return false
	}
	p.allowance--
	p.pace.Sent()
	return true
}
