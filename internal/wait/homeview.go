package wait

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/rule"
)

// HomeState is what a job with steps waits for.
type HomeState uint8

// The states. The zero value is that of any other job.
const (
	HomeSuspended HomeState = 1 + iota // a signal or its children
	HomeTimed                          // the end of a sleep, a delay or a backoff
	HomeDue                            // a worker
	HomeLeased                         // nothing: it runs
	HomeAway                           // whatever its copy waits for
)

// stateOf takes a job whose timeout has passed for due, since only a worker can find out whether it is.
func (hs *homes) stateOf(j *resident, now int64) HomeState {
	switch d := j.details(); {
	case j.phase > inTurn && j.hasNote(formReturn, j.latest().ref.Offset()): // its copy is back, and waits for an owner
		return HomeDue
	case j.phase > inTurn:
		return HomeAway
	case d.isLease && j.due > now:
		return HomeLeased
	case d.isCancelled && !d.isEnding, hs.isDue(j, now), d.signal != 0 && d.timeout <= now:
		return HomeDue
	case d.signal != 0 || d.awaited != 0:
		return HomeSuspended
	}
	return HomeTimed
}

// HomeCounts divides the jobs with steps into groups that do not overlap.
type HomeCounts struct{ Waiting, Asleep, Retrying, Due, Running, Away int }

// Add takes in those of another partition.
func (c *HomeCounts) Add(other HomeCounts) {
	c.Waiting += other.Waiting
	c.Asleep += other.Asleep
	c.Retrying += other.Retrying
	c.Due += other.Due
	c.Running += other.Running
	c.Away += other.Away
}

// Counts returns them as [Machine.Counts] has them.
func (c HomeCounts) Counts() Counts {
	return Counts{Suspended: c.Waiting + c.Asleep + c.Retrying, Due: c.Due, Leases: c.Running, Holding: c.Away}
}

// HomeCounts counts the jobs with steps.
func (m *Machine) HomeCounts(now time.Time) (c HomeCounts) {
	for j := range m.homes.all() {
		if !j.isLive() {
			continue
		}
		switch state := m.homes.stateOf(j, now.UnixMicro()); {
		case state == HomeAway:
			c.Away++
		case state == HomeLeased:
			c.Running++
		case state == HomeDue:
			c.Due++
		case state == HomeSuspended:
			c.Waiting++
		case j.flags&isRetrying != 0:
			c.Retrying++
		default:
			c.Asleep++
		}
	}
	return c
}

func (hs *homes) indexed(j *resident, now int64) Indexed {
	latest, d := j.latest(), j.details()
	x := Indexed{
		Ref: latest.ref, Tag: j.tag, Due: j.due, HasFailed: j.flags&isRetrying != 0, Cancelled: d.isCancelled, Urgent: d.isEnding,
		Gate: j.home, Rule: rule.ID{Type: rule.Steps}, Home: hs.stateOf(j, now),
	}
	x.Holding = x.Home == HomeAway
	for _, n := range d.notes {
		if (n.form == formStep && n.about == latest.run) || (n.form == formChild && n.about == d.call) {
			x.Notes = append(x.Notes, n.ref)
		}
	}
	return x
}

// homeEntryOf is [EntryOf] for the latest record of a job with steps.
func homeEntryOf(raw *kgo.Record) StoredEntry {
	h, job, _ := homeJob(raw.Value)
	s := StoredEntry{Rule: rule.Rule{ID: rule.ID{Type: rule.Steps}}, Key: job.ID, Job: job, Partition: raw.Partition, Since: raw.Timestamp}
	s.Offset, s.Run, s.Due = raw.Offset, h.run, time.UnixMicro(h.due)
	return s
}

// HomesOf returns the [Indexed.Gate] that a job with steps has, for each of some ids.
func HomesOf(ids []string) map[[12]byte]bool {
	homes := make(map[[12]byte]bool, len(ids))
	for _, id := range ids {
		homes[homeOf(id)] = true
	}
	return homes
}

// HomeStateOf returns the state that a job with steps has by its latest record alone, or 0 for any other record.
func HomeStateOf(raw *kgo.Record, now time.Time) HomeState {
	if _, isAtHome := homeKeyOf(raw); !isAtHome {
		return 0
	}
	h, _ := decodeHomeHead(raw.Value)
	d := residentDetails{plainDetails: plainDetails{condition: h.condition, isLease: h.form == formBid || h.form == formLease}}
	return new(homes).stateOf(&resident{due: h.due, more: &d}, now.UnixMicro())
}
