package sim

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/workload"
)

// Tenancy is the features for many tenants. Overrides, weights and stored schedules are requests.
type Tenancy struct {
	FairWorkers int // the first so many have the queue as a fair one, as in a rolling deploy
	Priorities  bool
	Costs       bool // and throttles
}

func (s *Scenario) drawTenancy(random *rand.Rand) {
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	s.Tenancy = Tenancy{FairWorkers: []int{0, 0, 0, 1, s.Workers, s.Workers}[random.IntN(6)], Priorities: oneIn(2), Costs: oneIn(2)}
	var costly []workload.Plan
	throttlesOverlap := oneIn(3) && !s.Ordered
	span := s.Requests[len(s.Requests)-1].At + 5*time.Second
	for number, r := range s.Requests {
		for i := range r.Jobs {
			if p := &r.Jobs[i]; s.Costs && workload.IsLimited(p.Job) {
				p.Cost = workload.CostOf(p.Job)
				if throttlesOverlap && r.Kind == Enqueue && len(r.Jobs) == 1 && p.Behaviour == workload.Quick {
					s.Requests[number].At = s.Requests[0].At
					p.Behaviour, p.Duration = workload.Snoozing, workload.Between(random, 200*time.Millisecond, 6*time.Second)
				}
				costly = append(costly, *p)
			}
		}
	}
	add := func(r Request) {
		r.At = cmp.Or(r.At, workload.Between(random, 0, span).Truncate(time.Millisecond))
		s.Requests = append(s.Requests, r)
	}
	// An override never raises a limit, so the checker can hold every run to the code's. A link must not die of one.
	for n := random.IntN(4); n > 0 && len(costly) > 0 && !slices.Contains(s.uses, "chains"); n-- {
		key := workload.LimitKey(costly[random.IntN(len(costly))])
		add(Request{Kind: SetLimit, Name: workload.CostlyLimits[random.IntN(2)], Key: key, Number: random.IntN(1 + workload.MostAtOnce)})
	}
	for n := random.IntN(3); n > 0 && s.FairWorkers > 0; n-- {
		add(Request{Kind: SetWeight, Name: strconv.Itoa(1 + random.IntN(3)), Number: 1 + random.IntN(5)})
	}
	if oneIn(3) {
		s.uses = append(s.uses, "stored schedules")
		drawSchedules(random, add)
	}
	slices.SortStableFunc(s.Requests, func(a, b Request) int { return cmp.Compare(a.At, b.At) })
}

// drawSchedules often changes a schedule within moments of a tick. It deletes each in the end.
func drawSchedules(random *rand.Rand, add func(Request)) {
	puts := 0
	for name := range 1 + random.IntN(3) {
		r, isStored := Request{Name: "schedule-" + strconv.Itoa(name)}, false
		for left := 1 + random.IntN(6); left > 0 || isStored; left-- {
			r.At = r.At.Truncate(time.Second) + time.Duration(1+random.IntN(6))*time.Second
			r.At += workload.Between(random, 0, []time.Duration{100 * time.Millisecond, time.Second}[random.IntN(2)]).Truncate(time.Millisecond)
			if isStored = left > 0 && (!isStored || random.IntN(4) > 0); isStored {
				puts++
				r.Kind, r.Number, r.Jobs = PutSchedule, 1+random.IntN(2), []workload.Plan{{Put: puts}}
			} else {
				r.Kind, r.Number, r.Jobs = DeleteSchedule, 0, nil
			}
			add(r)
		}
	}
}

// Change returns a put or a deletion of a schedule as the checker takes it.
func (r Request) Change(began, confirmed time.Time) checker.ScheduleChange {
	change := checker.ScheduleChange{Name: r.Name, Interval: r.Interval(), Began: began, Confirmed: confirmed}
	if r.Kind == PutSchedule {
		change.Put = r.Jobs[0].Put
	}
	return change
}

// Interval returns that of a put.
func (r Request) Interval() time.Duration { return time.Duration(r.Number) * time.Second }

// tickMargin is how long a tick may take to fire, and a new worker to own a partition, while nothing goes wrong.
const tickMargin, startMargin = 900 * time.Millisecond, 8 * time.Second

// checkTicks also asks for exactly one job of each tick, where nothing can have repeated or delayed any.
func (s *Scenario) checkTicks(r *Result) error {
	for i := range r.ScheduleChanges { // only a fault keeps the owners from it for so long
		r.ScheduleChanges[i].MayBeUnseen = s.Compaction && s.Strictness != checker.Undisturbed
	}
	fired, problems := checker.CheckTicks(r.Retries, r.ScheduleChanges)
	for id, jobs := range fired {
		if jobs > 1 && s.Strictness > checker.AtLeastOnce {
			problems = errors.Join(problems, fmt.Errorf("the tick %s has made %d jobs", id, jobs))
		}
	}
	if len(s.Faults) > 0 || s.Strictness == checker.AtLeastOnce || s.Slots < roomySlots || slices.Contains(s.uses, "pauses") {
		return problems
	}
	for _, change := range r.ScheduleChanges {
		for _, id := range ticksDueOf(change, r.ScheduleChanges) {
			if fired[id] == 0 {
				problems = errors.Join(problems, fmt.Errorf("the tick %s has made no job", id))
			}
		}
	}
	return problems
}

// ticksDueOf returns the ids that a change must lead to. A later put of the same times may give such a job its arguments.
func ticksDueOf(change checker.ScheduleChange, all []checker.ScheduleChange) (ids []string) {
	if change.Put == 0 {
		return nil
	}
	next := all[slices.IndexFunc(all, func(c checker.ScheduleChange) bool { return c.Name == change.Name && c.Began.After(change.Began) })]
	until := next.Began
	if next.Interval != change.Interval {
		until = until.Add(-tickMargin)
	}
	when := shareq.Every(change.Interval)
	from := change.Confirmed.Add(max(startMargin-change.Confirmed.Sub(all[0].Began), 0))
	for tick := when.Next(from); !tick.After(until); tick = when.Next(tick) {
		ids = append(ids, change.Name+"@"+string(wire.FormatTime(tick)))
	}
	return ids
}

// mayBeTooCostly reports whether an override has been less than a job's cost.
func (s *Scenario) mayBeTooCostly(job uint32) bool {
	return slices.ContainsFunc(s.Requests, func(r Request) bool {
		return r.Kind == SetLimit && r.Key == workload.LimitKey(workload.Plan{Job: job}) && r.Number > 0 && r.Number < workload.CostOf(job)
	})
}

// excuseTooCostly is for such a job that has become a dead letter, at any of its attempts.
func (s *Scenario) excuseTooCostly(found checker.Findings) {
	hasDied := func(job uint32) bool {
		return s.mayBeTooCostly(job) && slices.Contains(found.Jobs[job].Letters, shareq.ReasonBadCost)
	}
	found.Excuse(checker.ErrFalseLetter, hasDied)
	found.Excuse(checker.ErrRestarted, hasDied)
}
