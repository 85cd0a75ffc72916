package workload

import (
	"slices"
	"strconv"
	"time"

	"github.com/shareq-go/shareq"
)

// Family is the feature that a job uses. It is the top of the job's number, so the load,
// the workers and the checker all know it, and one trial can have many.
type Family uint8

// The families.
const (
	Ordinary   Family = iota
	Gathered          // for a bulk handler
	Ruled             // under limits, or else unique or debounced
	Ordered           // in an ordered queue, which can have no other family
	Batched           // a member, link or callback of a batch
	Committed         // through the outbox
	RolledBack        // added to the outbox, in a transaction that is not committed
	Bystander         // uses no feature, not even a status, among jobs that do
	Linked            // the second link of a chain
	Rekeyed           // the same in an ordered queue, with a key other than the first link's

	FamilyCount = iota
	FamilyShift = 28
)

// FamilyOf returns the family of a job.
func FamilyOf(job uint32) Family { return Family(job >> FamilyShift) }

// Families is those that a trial has.
type Families []Family

// Have reports whether any of the wanted is among them.
func (fs Families) Have(wanted ...Family) bool {
	return slices.ContainsFunc(fs, func(f Family) bool { return slices.Contains(wanted, f) })
}

// Tasks all have the same arguments and handler.
type Tasks struct {
	Plain, Bulk, Limited, Unique, Debounced, Bystander, Costly shareq.Task[Plan]

	// These have steps, and so a status in any case.
	Stepped, LimitedStepped, UniqueStepped, CostlyStepped shareq.Task[Plan]
}

// NewTasks declares the tasks, with a status if tracked.
func NewTasks(tracked bool) Tasks {
	declare := func(kind string, opts ...shareq.TaskOption) shareq.Task[Plan] {
		if tracked {
			opts = append(opts, shareq.WithStatus(24*time.Hour))
		}
		return shareq.NewTask[Plan](kind, opts...)
	}
	steps := shareq.WithSteps(24 * time.Hour)
	limits := []shareq.TaskOption{shareq.WithConcurrency("key", LimitKey, MostAtOnce), shareq.WithRate("key", LimitKey, MostInPeriod, Period), steps}
	cost := func(p Plan) int { return p.Cost }
	costs := []shareq.TaskOption{
		shareq.WithConcurrency(CostlyLimits[0], LimitKey, MostAtOnce), shareq.WithCost(CostlyLimits[0], cost),
		shareq.WithRate(CostlyLimits[1], LimitKey, MostInPeriod, Period), shareq.WithCost(CostlyLimits[1], cost), steps,
	}
	return Tasks{
		Costly:         declare("costly", costs[:4:4]...),
		CostlyStepped:  declare("costly-stepped", costs...),
		Stepped:        declare("stepped", steps),
		LimitedStepped: declare("limited-stepped", limits...),
		UniqueStepped:  declare("unique-stepped", shareq.WithUnique(burstKey, time.Second), steps),
		Plain:          declare("planned"),
		Bulk:           declare("planned-in-bulk"),
		Limited:        declare("limited", limits[:2:2]...),
		Unique:         declare("unique", shareq.WithUnique(burstKey, time.Second)),
		Debounced:      declare("debounced", shareq.WithDebounce(burstKey, 100*time.Millisecond, time.Second)),
		Bystander:      shareq.NewTask[Plan]("bystander"),
	}
}

// MayHaveSteps leaves out the jobs whose tasks cannot, and every other key of the unique ones, whose rule is for one kind.
func MayHaveSteps(job uint32) bool {
	of := FamilyOf(job)
	return of != Gathered && of != Bystander && !IsDebounced(job) && !IsUrgent(job) && (!IsUnique(job) || BurstOf(job)%20 == 1)
}

// For returns the task of a job. The jobs of a unique key must all have steps, or none.
func (t Tasks) For(p Plan) shareq.Task[Plan] {
	switch job := p.Job; {
	case p.Steps == PlainChild, p.Put > 0:
		return t.Bystander
	case p.Steps == ChildWithSteps, p.Steps != 0 && FamilyOf(job) != Ruled:
		return t.Stepped
	case p.Cost > 0 && p.Steps != 0:
		return t.CostlyStepped
	case p.Cost > 0:
		return t.Costly
	case p.Steps != 0 && IsUnique(job):
		return t.UniqueStepped
	case p.Steps != 0:
		return t.LimitedStepped
	case IsUnique(job):
		return t.Unique
	case IsDebounced(job):
		return t.Debounced
	case FamilyOf(job) == Ruled:
		return t.Limited
	case FamilyOf(job) == Gathered:
		return t.Bulk
	case FamilyOf(job) == Bystander:
		return t.Bystander
	}
	return t.Plain
}

// BurstJobs in a row have one key, so that the limits bind at any rate.
const BurstJobs, keys = 8, 1000

// The limits of the jobs that have rules.
const (
	MostAtOnce   = 2
	MostInPeriod = 3
	Period       = 200 * time.Millisecond
)

// CostlyLimits are the names of the concurrency limit and the rate of the jobs with costs. Their numbers are the same.
var CostlyLimits = [...]string{"connections", "tokens"}

// IsLimited holds for the jobs that have a concurrency limit and a rate.
func IsLimited(job uint32) bool { return FamilyOf(job) == Ruled && !IsUnique(job) && !IsDebounced(job) }

// CostOf returns what such a job costs, in a trial with costs.
func CostOf(job uint32) int { return 1 + int(job%3/2) }

// TenantOptions gives most jobs one of three tenants and, if they are to have any, some a priority.
func TenantOptions(job uint32, withPriorities bool) (opts []shareq.EnqueueOption) {
	if job%4 > 0 {
		opts = append(opts, shareq.Tenant(strconv.Itoa(int(job%4))))
	}
	if priority := []int{0, 0, -1, 0, 1, 0, 2}[job%7]; priority != 0 && withPriorities {
		opts = append(opts, shareq.Priority(priority))
	}
	return opts
}

// BurstOf returns the number of the run of jobs that a job is in.
func BurstOf(job uint32) uint32 { return job / BurstJobs }

// KeyOf returns the key of a job's limits and order.
func KeyOf(job uint32) uint32 { return BurstOf(job) % keys }

// Number returns that of a family's job with a key, counting the key's jobs from 0.
func Number(of Family, key, index uint32) uint32 {
	first := BurstOf(uint32(of) << FamilyShift)
	burst := first + (key+keys-first%keys)%keys + keys*(index/BurstJobs)
	return burst*BurstJobs + index%BurstJobs
}

// IsUnique holds for the jobs of every tenth burst, which are duplicates.
func IsUnique(job uint32) bool { return FamilyOf(job) == Ruled && BurstOf(job)%10 == 1 }

// IsDebounced holds for the jobs of the next burst, which replace each other.
func IsDebounced(job uint32) bool { return FamilyOf(job) == Ruled && BurstOf(job)%10 == 2 }

// LimitKey is [KeyOf] as a rule or a record has it.
func LimitKey(p Plan) string { return strconv.Itoa(int(KeyOf(p.Job))) }

func burstKey(p Plan) string { return strconv.Itoa(int(BurstOf(p.Job))) }

// IsUrgent reports whether a job goes to the second queue, if there is one.
func IsUrgent(job uint32) bool { return FamilyOf(job) <= Gathered && job%3 == 1 }

// IsPausedTenants spares the urgent queue, for which the operator gives no order.
func IsPausedTenants(job uint32) bool {
	return job%5 == 0 && !IsUrgent(job) && FamilyOf(job) != Bystander
}

// MayCancel leaves out the jobs that an order cannot reach yet, and those whose duplicates count on them.
func MayCancel(job uint32) bool {
	return FamilyOf(job) < Committed && !IsUrgent(job) && !IsUnique(job) && !IsDebounced(job)
}

// BatchMembers is the size of a batch. Its jobs have numbers in a row: its members, the second link of the last member, and the callback.
const BatchMembers = 50

// IsResentCallback holds for every fifth batch, which is sent twice, as after a sender's crash.
func IsResentCallback(job uint32) bool {
	return FamilyOf(job) == Batched && job%(1<<FamilyShift)%(5*(BatchMembers+2)) == 0
}

// CountsValue packs a callback's counts into the Value of an [Event].
func CountsValue(b shareq.Batch) int64 { return int64(b.Succeeded)<<16 | int64(b.Dead) }
