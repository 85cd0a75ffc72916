// Package intake takes a queue's jobs from their fetch to their slot. An [Intake] says how much to fetch and
// opens the batches, on one goroutine. [Lists] turns records into claims, and has those that wait for a slot.
package intake

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/kinds"
	"github.com/shareq-go/shareq/worker/internal/policy"
	"github.com/shareq-go/shareq/worker/internal/pool"
)

const (
	// PassOnAfter is how long a job waits for a slot before it goes to another worker.
	PassOnAfter  = time.Second
	passOnAtOnce = 64 // between looks at whether writes are congested

	// unreadJobBytes is what a record costs in a list beside its bytes: its place and its lock.
	unreadJobBytes = 256
)

// Job is a job that waits for a slot. Most records of the queue's own topic
// wait unread, since a plain job never needs a claim.
type Job struct {
	Record share.Record
	Claim  *claim.Claim       // nil while the record is unread
	Call   func() pool.Result // if set, this is no job but the call of a bulk handler
}

func unreadItem(record share.Record, since time.Time) pool.Item[Job] {
	return pool.Item[Job]{Job: Job{Record: record}, Bytes: record.Size() + unreadJobBytes, Since: since}
}

func readItem(c *claim.Claim, since time.Time) pool.Item[Job] {
	return pool.Item[Job]{Job: Job{Claim: c}, Bytes: c.Bytes() + claim.WaitingBytes, Since: since}
}

// ListsConfig is what [Lists] needs. Its functions must not block.
type ListsConfig struct {
	Policy     *policy.Policy
	RetryTopic string
	Fair       bool // the queue is
	Kinds      kinds.Table
	Queue      *pool.Queue[Job]
	Claims     *claim.Manager
	Client     *kgo.Client
	Log        *slog.Logger

	AddSuspect func(*claim.Claim, time.Time)
	Changed    func() // there is a job for the monitor to watch
}

// Lists is the jobs of one queue that wait for a slot. It is safe for concurrent use.
type Lists struct {
	cfg ListsConfig
	// Calls of bulk handlers go first, since their jobs are running already. Suspects come next, so that few are
	// blamed for a crash that came before their start. Jobs with steps that have bid have had their turn among the ready ones.
	calls, suspects, bidders, ready *pool.List[Job]

	rereads         *rereads
	newerWarning    rate.Sometimes
	priorityWarning sync.Once
	closed          atomic.Bool

	mu        sync.Mutex
	congested func() // resumes the lists that wait for writes; nil if none does
}

// NewLists adds its lists to the queue.
func NewLists(cfg ListsConfig) *Lists {
	l := &Lists{cfg: cfg, newerWarning: rate.Sometimes{Interval: time.Minute}}
	l.calls, l.suspects, l.bidders, l.ready = cfg.Queue.NewList(), cfg.Queue.NewList(), cfg.Queue.NewList(), cfg.Queue.NewList()
	l.rereads = &rereads{lists: l, wake: idle.NewSignal()}
	return l
}

// NewClaim opens one on a record, whose bytes it takes over.
func (l *Lists) NewClaim(record *share.Record) *claim.Claim {
	var raw kgo.Record
	c, unreadable := new(claim.Claim), record.Read(&raw)
	c.Read(&raw, record.TopicID(), raw.Topic == l.cfg.RetryTopic, l.cfg.Kinds.Names, unreadable)
	return l.Open(c, record)
}

// Open makes a claim that has its job the claim on that job's record.
func (l *Lists) Open(c *claim.Claim, record *share.Record) *claim.Claim {
	kind := l.cfg.Kinds.Find(c.Job.Kind)
	c.Facts.Deliveries, c.Facts.MaxAttempts = record.Deliveries(), kind.Retry.MaxAttempts
	c.KeepStatus, c.Rules, c.HasSteps = kind.KeepStatus, kind.Rules, kind.HasSteps
	l.cfg.Claims.Open(c, record.Lock)
	return c
}

// Admit reports whether a job may have a slot. If not, it is on its way elsewhere.
func (l *Lists) Admit(c *claim.Claim, now time.Time) bool {
	if c.Facts.Newer { // such jobs come by the thousand, and come back
		l.newerWarning.Do(func() {
			l.cfg.Log.Warn("a newer release wrote a job, which waits for a worker of that release; finish the upgrade", "job", c)
		})
	}
	l.CheckPriority(&c.Job.Job)
	action := c.Step(policy.Event{Kind: policy.CanStart, Now: now})
	if action == policy.AwaitTurn {
		l.cfg.AddSuspect(c, now)
		l.cfg.Changed()
	}
	return action == policy.Run
}

// CheckPriority warns of the first job whose priority does less than its producer may think.
func (l *Lists) CheckPriority(job *wire.Job) {
	if job.Priority == 0 || l.cfg.Fair {
		return
	}
	id, kind, source := job.ID, job.Kind, job.Source // copied, so that the job stays on its stack
	l.priorityWarning.Do(func() {
		l.cfg.Log.Warn("a job has a priority, which outside a fair queue counts only at the gates of limits; set the queue's Fair",
			slog.Group("job", "id", id, "kind", kind, "source", source.String()))
	})
}

// Reopened takes back a job whose hold has ended, a suspect that has its lease, or a job with steps that has bid.
func (l *Lists) Reopened(c *claim.Claim) {
	if c.Emptied {
		l.rereads.add(c)
		return
	}
	list, now := l.ready, time.Now()
	switch {
	case c.Facts.Home == policy.Acting && !c.Facts.IsSuspect():
		list = l.bidders
	case l.cfg.Policy.Timers: // no hold ends where there are timers
		list = l.suspects
	}
	if l.Admit(c, now) {
		l.push(list, []pool.Item[Job]{readItem(c, now)}, 0)
	}
}

// Call has a bulk handler's call wait for a slot.
func (l *Lists) Call(call func() pool.Result) {
	l.push(l.calls, []pool.Item[Job]{{Job: Job{Call: call}}}, 0)
}

func (l *Lists) push(list *pool.List[Job], items []pool.Item[Job], expected int) {
	if !list.Push(items, expected) {
		l.passOn(items)
	}
	l.cfg.Changed()
}

// passOn gives up jobs that have not started.
func (l *Lists) passOn(items []pool.Item[Job]) {
	for _, item := range items {
		c := item.Job.Claim
		if c == nil {
			c = l.NewClaim(&item.Job.Record)
		}
		c.Step(policy.Event{Kind: policy.NotStarted, Now: time.Now()})
	}
}

// PassOnWaiting gives up the jobs that have found no slot. Fetched ones may wait for readyPatience.
func (l *Lists) PassOnWaiting(now time.Time, readyPatience time.Duration) {
	for list, patience := range map[*pool.List[Job]]time.Duration{l.suspects: PassOnAfter, l.bidders: readyPatience, l.ready: readyPatience} {
		for !l.cfg.Claims.Congested() {
			items := list.TakeOldest(now.Add(-patience), passOnAtOnce)
			if len(items) == 0 {
				break
			}
			l.passOn(items)
		}
	}
}

// Ready returns how many fetched jobs wait.
func (l *Lists) Ready() int { return l.bidders.Len() + l.ready.Len() }

// Pause starts no job until resume is called. Calls of bulk handlers go on.
func (l *Lists) Pause() (resume func()) { return pause(l.suspects, l.bidders, l.ready) }

func pause(lists ...*pool.List[Job]) (resume func()) {
	var resumes []func()
	for _, list := range lists {
		resumes = append(resumes, list.Pause())
	}
	return func() {
		for _, resume := range resumes {
			resume()
		}
	}
}

// ReserveForSuspects is as pool.List.Reserve.
func (l *Lists) ReserveForSuspects(longestRun time.Duration) (release func()) {
	return l.suspects.Reserve(longestRun)
}

// CheckCongestion starts no job while writes have their share of the budget, since any may add one. It reports whether that has just ended.
func (l *Lists) CheckCongestion() (hasEnded bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch congested := l.cfg.Claims.Congested(); {
	case congested && l.congested == nil:
		l.congested = pause(l.bidders, l.ready)
	case !congested && l.congested != nil:
		l.congested()
		l.congested = nil
		return true
	}
	return false
}

// Close passes on the jobs that wait, now and from now on.
func (l *Lists) Close() {
	l.closed.Store(true)
	l.passOn(l.suspects.Close())
	l.passOn(l.bidders.Close())
	l.passOn(l.ready.Close())
}

// Run reads the jobs again that have lost their bytes in a hold, until ctx ends.
func (l *Lists) Run(ctx context.Context) { l.rereads.run(ctx) }
