package sim

import (
	"strconv"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/test/workload"
)

// RequestKind is something that a producer or an operator does.
type RequestKind uint8

// The kinds.
const (
	Enqueue   RequestKind = iota // one job, or a chain of two
	SendBatch                    // the members, the second link of the last, and the callback
	Cancel                       // the id of the first of its jobs, which covers all of them
	Signal                       // to the job with its number
	PauseTenant
	ResumeTenant
	PauseQueue
	ResumeQueue
	SetLimit // to its number, or clear it for 0
	SetWeight
	PutSchedule // with an interval of so many seconds; the arguments are its job
	DeleteSchedule
)

// Request is one of those.
type Request struct {
	Kind RequestKind
	At   time.Duration
	Jobs []workload.Plan

	Name, Key string // of a limit; a tenant and a schedule have only a name
	Number    int
}

// Tenant is the header of the jobs that [PauseTenant] is about.
var Tenant = map[string]string{"tenant": "paused"}

// Spec returns a job as it is enqueued now, and its entry in the ledger once that is confirmed.
func (s *Scenario) Spec(p workload.Plan, now time.Time) (shareq.Spec, workload.Event) {
	entry := workload.Event{Type: workload.Enqueued, Job: p.Job, Behaviour: p.Behaviour}
	var opts []shareq.EnqueueOption
	if !isCallback(p.Job) { // whose id is made from the batch's
		opts = append(opts, shareq.ID(strconv.Itoa(int(s.ID(p.Job)))))
	}
	if workload.IsPausedTenants(p.Job) {
		opts = append(opts, shareq.Header("tenant", Tenant["tenant"]))
	}
	if s.FairWorkers > 0 || s.Priorities {
		opts = append(opts, workload.TenantOptions(p.Job, s.Priorities)...)
	}
	if p.Behaviour == workload.Delayed || p.Behaviour == workload.Unwanted {
		due := now.Add(p.Duration).Truncate(time.Millisecond)
		entry.Value, opts = due.UnixNano(), append(opts, shareq.At(due))
	}
	if of := workload.FamilyOf(p.Job); of == workload.Ordered || of == workload.Rekeyed {
		opts = append(opts, shareq.Key(workload.LimitKey(p)))
	}
	return workload.NewTasks(s.Tracked).For(p).Spec(p, opts...), entry
}

// Specs returns what a request sends: one spec and its jobs' signals, or a batch's members and then its callback.
func (s *Scenario) Specs(r Request, now time.Time) (specs []shareq.Spec, entries []workload.Event) {
	for _, p := range r.Jobs {
		spec, entry := s.Spec(p, now)
		if _, isLink := s.before[p.Job]; isLink {
			specs[len(specs)-1] = specs[len(specs)-1].Then(spec)
		} else {
			specs = append(specs, spec)
		}
		entries = append(entries, entry)
	}
	signal := func(job uint32) {
		specs = append(specs, workload.Go.To(strconv.Itoa(int(job)), job))
		entries = append(entries, workload.Event{Type: workload.Signalled, Job: job})
	}
	for _, p := range r.Jobs {
		if p.Steps&workload.IsSignalled != 0 {
			signal(p.Job)
		}
	}
	if r.Kind == Signal {
		signal(uint32(r.Number))
	}
	return specs, entries
}

const batchJobs = workload.BatchMembers + 2

func isCallback(job uint32) bool {
	return workload.FamilyOf(job) == workload.Batched && job%(1<<workload.FamilyShift)%batchJobs == 0
}
