package slots

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/steprun"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/kinds"
	"github.com/shareq-go/shareq/worker/internal/metrics"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

// attempt is one run of a job in a slot.
type attempt struct {
	start time.Time

	// These are set as the job is admitted.
	kind     *kinds.Kind
	message  *shareq.Message // the handler may keep and change its bytes
	seal     *sealing.Subject
	dueAt    time.Time // from when it has waited only for a worker; zero if nothing says
	deadline time.Time
	gathers  bool // for a bulk handler's call

	// A plain job has the second two in place of the first. Once it runs, ask its slot for its claim.
	claim  *claim.Claim
	record share.Record
	orders uint64 // their version

	run        *handlerRun
	counts     *metrics.Buffer     // nil if the job is to be counted at once
	plainEnd   time.Time           // when it ended, if that left nothing to do
	suspension *steprun.Suspension // set once its handler has returned for one
}

// read admits the attempt's record if it is that of a plain job which may start. Otherwise it gives the attempt a claim.
func (x *Executor) read(s *slot, a *attempt) {
	var raw kgo.Record
	unreadable := a.record.Read(&raw)
	job, malformed := x.cfg.Kinds.Names.ParseJob(&raw, a.record.TopicID())
	if unreadable != nil || malformed != nil {
		a.claim = x.cfg.Lists.NewClaim(&a.record)
		return
	}
	a.kind, a.orders = x.cfg.Kinds.Find(job.Kind), x.cfg.Orders.Version()
	isPlain := a.kind.IsPlain() && x.cfg.Policy.IsPlain(&job, a.record.Deliveries(), a.start)
	if !isPlain || a.record.Remaining(a.start) == 0 || x.cfg.Orders.Halted(a.start) || x.cfg.Orders.Mentions(&job) {
		c := new(claim.Claim)
		c.Take(&job, &raw, a.record.TopicID(), nil)
		a.claim = x.cfg.Lists.Open(c, &a.record)
		return
	}
	x.cfg.Lists.CheckPriority(&job)
	a.message = s.spare.newMessage(a.kind.Direct)
	a.message.Queue, a.message.Attempt, a.message.MaxAttempts = raw.Topic, 1, a.kind.Retry.MaxAttempts
	claim.FillMessage(a.message, &job)
	a.seal, a.deadline, a.gathers = job.Seal(), job.Deadline, a.kind.Bulk.Size > 0
	a.dueAt = later(job.EnqueuedAt, job.Due)
}

// admit reports whether a job with a claim may start. If not, it is on its way elsewhere.
func (x *Executor) admit(s *slot, a *attempt) bool {
	c := a.claim
	switch owned, _ := c.Owned(a.start); {
	case !owned:
		c.Step(policy.Event{Kind: policy.Lost, Now: a.start})
		return false
	case x.cfg.Orders.Halted(a.start): // the lists are about to be paused
		c.Step(policy.Event{Kind: policy.NotStarted, Now: a.start})
		return false
	case !x.cfg.Lists.Admit(c, a.start):
		return false
	}
	a.kind = x.cfg.Kinds.Find(c.Job.Kind)
	msg := s.spare.newMessage(a.kind.Direct)
	*msg = c.Message()
	msg.Key, msg.Value, msg.Headers = wire.Clone(msg.Key, msg.Value, msg.Headers)
	a.message, a.seal, a.deadline = msg, c.Job.Seal(), c.Job.Deadline
	a.gathers = a.kind.Bulk.Size > 0 && !c.Facts.IsSuspect() && c.Job.Ticket == nil
	if c.Facts.Deliveries == 1 { // nothing says when a later delivery became due
		a.dueAt = dueSince(c)
	}
	return true
}

// dueSince leaves out a wait at a gate, which no more workers would shorten.
func dueSince(c *claim.Claim) time.Time {
	since := c.Job.EnqueuedAt
	if c.Facts.HasPermits || c.Job.Ticket != nil {
		since = c.WrittenAt
	} else if !c.Job.ReadyAt.IsZero() {
		since = c.Job.ReadyAt
	}
	return later(since, c.Job.Due)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
