package claim

import (
	"reflect"
	"time"

	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/wire"
)

// Duplicates reports whether two open claims are on copies of one job of which either can stand for
// both. Any difference but what crashes and waits change may be a step that the job cannot take
// twice, as when a gate has let a callback through.
func (c *Claim) Duplicates(other *Claim) bool {
	return reflect.DeepEqual(withoutRuns(c.Job), withoutRuns(other.Job))
}

func withoutRuns(job wire.Copy) wire.Copy {
	job.Attempts, job.Suspicion, job.SuspectLimit, job.Due, job.Error, job.History = 0, 0, 0, time.Time{}, "", ""
	return job
}

// Absorb ends the claim on a duplicate, whose record is from now on acknowledged along with c's.
// Both must be open, and have no lease.
//
// That record is not accepted at once: another worker might at the same moment accept c's for
// its sake. It waits for what follows c, which is newer than both.
func (c *Claim) Absorb(duplicate *Claim) {
	duplicate.locked(func() {
		duplicate.settled = true
		duplicate.end()
	})
	c.locked(func() { c.lock = jointLock{c.lock, duplicate.lock} })
}

// jointLock is a job's lock, and that of a duplicate.
type jointLock struct {
	Lock
	duplicate Lock
}

func (l jointLock) Settle(ack share.Ack) {
	l.settleDuplicate(ack)
	l.Lock.Settle(ack)
}

func (l jointLock) SettleThen(ack share.Ack, done func(confirmed bool)) {
	l.settleDuplicate(ack)
	l.Lock.SettleThen(ack, done)
}

func (l jointLock) settleDuplicate(ack share.Ack) {
	if ack == share.Reject { // for which the broker could write a second letter
		ack = share.Accept
	}
	l.duplicate.Settle(ack)
}
