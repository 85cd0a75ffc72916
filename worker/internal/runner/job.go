package runner

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/policy"
	"github.com/shareq-go/shareq/worker/internal/pool"
)

// What a job in a list costs beside its bytes: its place and its lock, and a claim if it has one.
const (
	unreadJobBytes = 256
	readJobBytes   = 1 << 10
)

// Job is a job that waits for a slot. Most wait as unread records: a slot reads them
// into a claim that it uses again, so that thousands fetched ahead add little garbage.
type Job struct {
	record share.Record
	claim  *claim.Claim // nil while the record is unread
	call   *group       // if set, this is no job but the call of a bulk handler
}

func unreadItem(record share.Record, since time.Time) pool.Item[Job] {
	return pool.Item[Job]{Job: Job{record: record}, Bytes: record.Size() + unreadJobBytes, Since: since}
}

func readItem(c *claim.Claim, since time.Time) pool.Item[Job] {
	return pool.Item[Job]{Job: Job{claim: c}, Bytes: c.Bytes() + readJobBytes, Since: since}
}

func (r *Runner) newClaim(record *share.Record) *claim.Claim {
	c := new(claim.Claim)
	r.read(c, record)
	return c
}

// read opens a zero claim on a record.
func (r *Runner) read(c *claim.Claim, record *share.Record) *kind {
	var raw kgo.Record
	var malformed error
	unreadable := record.Read(&raw)
	if raw.Topic == r.cfg.Names.Retry {
		c.Job, malformed = wire.ParseCopyIn(&raw, record.TopicID())
	} else {
		c.Job.Job, malformed = r.kinds.names.ParseJob(&raw, record.TopicID())
		c.Job.Birth = wire.BirthAt(&raw, record.TopicID())
	}
	if unreadable != nil {
		malformed = unreadable
	}
	job, k := &c.Job, r.kinds.find(c.Job.Kind)
	c.Facts = policy.Job{
		Attempts: job.Attempts, Suspicion: job.Suspicion, SuspectLimit: job.SuspectLimit,
		Due: job.Due, Deadline: job.Deadline, Error: job.Error, Verdict: job.Verdict,
		Deliveries: record.Deliveries(), MaxAttempts: k.retry.MaxAttempts,
		Malformed: malformed, Unreadable: unreadable != nil || job.AtSource, Newer: errors.Is(malformed, wire.ErrNewerVersion),
	}
	c.KeepStatus, c.Rules, c.WrittenAt = k.keepStatus, k.rules, raw.Timestamp
	r.claims.Open(c, record.Lock)
	return k
}

// admit reports whether a job may have a slot. If not, it is on its way elsewhere.
func (r *Runner) admit(c *claim.Claim, now time.Time) bool {
	if c.Facts.Newer {
		r.warnOfNewer(c)
	}
	action := c.Step(policy.Event{Kind: policy.CanStart, Now: now})
	if action == policy.AwaitTurn {
		r.addSuspect(c, now)
	}
	return action == policy.Run
}

// reopened takes back a job whose hold has ended, or a suspect that has its lease.
func (r *Runner) reopened(c *claim.Claim) {
	if c.Emptied {
		r.addReread(c)
		return
	}
	list, now := r.readyList, time.Now()
	if r.policy.Timers { // only suspects come back where there are timers
		list = r.suspectList
	}
	if r.admit(c, now) {
		r.push(list, []pool.Item[Job]{readItem(c, now)}, 0)
	}
}

func (r *Runner) push(list *pool.List[Job], items []pool.Item[Job], expected int) {
	if !list.Push(items, expected) {
		r.passOn(items)
	}
	r.nudge.send()
}

// passOn gives up jobs that have not started.
func (r *Runner) passOn(items []pool.Item[Job]) {
	for _, item := range items {
		c := item.Job.claim
		if c == nil {
			c = r.newClaim(&item.Job.record)
		}
		c.Step(policy.Event{Kind: policy.NotStarted, Now: time.Now()})
	}
}
