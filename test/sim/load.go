package sim

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/workload"
)

// load draws a scenario's requests.
type load struct {
	*Scenario
	random *rand.Rand
	span   time.Duration // over which jobs are enqueued

	behaviours []workload.Behaviour
	numbered   map[[2]uint32]uint32 // jobs, by family and key
}

// The keys of the families, which must differ because the checker goes by key.
const (
	limitedKey, uniqueKey, debouncedKey, debouncedLinkKey = 0, 1, 2, 92
	orderedKey, plainKey                                  = 100, 200
)

func (l *load) draw() {
	l.numbered = map[[2]uint32]uint32{}
	l.behaviours = []workload.Behaviour{workload.Quick}
	for _, b := range []workload.Behaviour{
		workload.Quick, workload.Slow, workload.Long, workload.Flaky, workload.Hopeless,
		workload.Permanent, workload.Snoozing, workload.Delayed, workload.Resuming,
	} {
		if l.random.IntN(2) == 0 {
			l.behaviours = append(l.behaviours, b)
		}
	}
	l.enqueue(l.times(1+l.random.IntN(12)), workload.Ordinary, plainKey)
	disturbed := l.Strictness == checker.AtLeastOnce
	for _, feature := range []struct {
		name     string
		possible bool
		draw     func()
	}{
		{"limits", true, func() { l.bursts(workload.Ruled, limitedKey) }},
		{"unique jobs", !l.Ordered, func() { l.bursts(workload.Ruled, uniqueKey) }},
		{"debounces", !l.Ordered, func() { l.bursts(workload.Ruled, debouncedKey) }},
		{"a bulk handler", true, func() { l.bursts(workload.Gathered, plainKey) }},
		{"chains", true, l.chains},
		{"batches", l.random.IntN(2) == 0, l.batches},
		{"crashing jobs", disturbed && l.random.IntN(2) == 0, l.crashes},
		{"cancellations", true, l.cancellations},
		{"pauses", true, l.pauses},
	} {
		if feature.possible && l.random.IntN(2) == 0 {
			l.uses = append(l.uses, feature.name)
			feature.draw()
		}
	}
	if l.Ordered {
		l.bursts(workload.Ordered, orderedKey)
	}
	slices.SortStableFunc(l.Requests, func(a, b Request) int { return cmp.Compare(a.At, b.At) })
	for i := 1; i < len(l.Requests); i++ { // so that jobs of different partitions have an order too
		l.Requests[i].At = max(l.Requests[i].At, l.Requests[i-1].At+3*time.Millisecond)
	}
}

// times returns so many in order, which lie close together or anywhere in the span.
func (l *load) times(n int) (times []time.Duration) {
	width := min([]time.Duration{100 * time.Millisecond, 3 * time.Second, l.span}[l.random.IntN(3)], l.span)
	from := workload.Between(l.random, 0, l.span-width)
	for range n {
		times = append(times, workload.Between(l.random, from, from+width).Truncate(time.Millisecond))
	}
	slices.Sort(times)
	return times
}

func (l *load) number(of workload.Family, key uint32) uint32 {
	l.numbered[[2]uint32{uint32(of), key}]++
	return workload.Number(of, key, l.numbered[[2]uint32{uint32(of), key}]-1)
}

func (l *load) plan(job uint32) workload.Plan {
	p := workload.Plan{Job: job, Behaviour: l.behaviours[l.random.IntN(len(l.behaviours))]}
	switch p.Behaviour {
	case workload.Slow:
		p.Duration = workload.Between(l.random, 50*time.Millisecond, 900*time.Millisecond)
	case workload.Long, workload.Resuming:
		p.Duration = workload.Between(l.random, 2*time.Second, 3*workload.Lease)
	case workload.Snoozing, workload.Delayed:
		p.Duration = workload.Between(l.random, 200*time.Millisecond, 6*time.Second)
	}
	holdsUpItsCall := p.Behaviour == workload.Slow || p.Behaviour == workload.Long || p.Behaviour == workload.Resuming
	if holdsUpItsCall && workload.FamilyOf(job) == workload.Gathered {
		return workload.Plan{Job: job}
	}
	return p
}

// surePlan is that of a job which succeeds, and does not wait from its sending.
func (l *load) surePlan(job uint32) workload.Plan {
	behaviour := []workload.Behaviour{workload.Quick, workload.Slow, workload.Flaky}[l.random.IntN(3)]
	return workload.Plan{Job: job, Behaviour: behaviour, Duration: workload.Between(l.random, 0, 900*time.Millisecond)}
}

func (l *load) request(kind RequestKind, at time.Duration, jobs ...workload.Plan) {
	l.Requests = append(l.Requests, Request{Kind: kind, At: at, Jobs: jobs})
}

func (l *load) enqueue(times []time.Duration, of workload.Family, key uint32) {
	for _, at := range times {
		l.request(Enqueue, at, l.plan(l.number(of, key)))
	}
}

// bursts enqueues jobs under a few keys, each ten more than the last.
func (l *load) bursts(of workload.Family, firstKey uint32) {
	for i := range 1 + l.random.Uint32N(3) {
		l.enqueue(l.times(2+l.random.IntN(workload.BurstJobs-1)), of, firstKey+10*i)
	}
}

func (l *load) chains() {
	for _, at := range l.times(1 + l.random.IntN(workload.BurstJobs)) {
		var link uint32
		switch choice := l.random.IntN(4); {
		case choice == 0:
			link = l.number(workload.Linked, plainKey)
		case choice == 1:
			link = l.number(workload.Ruled, limitedKey)
		case l.Ordered:
			link = l.number(workload.Rekeyed, orderedKey)
		default:
			link = l.number(workload.Ruled, debouncedLinkKey)
		}
		first := l.number(workload.Ordinary, plainKey)
		l.before[link] = first
		l.request(Enqueue, at, l.surePlan(first), l.surePlan(link))
	}
}

// batches sends the first of them twice, where jobs may run again.
func (l *load) batches() {
	for i, at := range l.times(1 + l.random.IntN(2)) {
		callback := uint32(workload.Batched)<<workload.FamilyShift | uint32(i+1)*batchJobs
		var jobs []workload.Plan
		for job := callback - batchJobs + 1; job <= callback; job++ {
			switch {
			case job >= callback-2:
				jobs = append(jobs, l.surePlan(job))
			case job%8 == 0:
				p := l.plan(job)
				if p.Behaviour == workload.Delayed && i == 0 { // each sending would give it another time
					p.Behaviour = workload.Snoozing
				}
				jobs = append(jobs, p)
			default:
				jobs = append(jobs, workload.Plan{Job: job})
			}
		}
		l.before[callback-1] = callback - 2
		l.request(SendBatch, at, jobs...)
		if i == 0 && l.Strictness == checker.AtLeastOnce {
			l.request(SendBatch, at+l.times(1)[0], jobs...)
		}
	}
}

func (l *load) crashes() {
	for _, at := range l.times(1 + l.random.IntN(2)) {
		job := l.number(workload.Ordinary, plainKey)
		if l.random.IntN(2) == 0 {
			job = l.number(workload.Ruled, limitedKey)
		}
		l.request(Enqueue, at, workload.Plan{Job: job, Behaviour: workload.Crashing})
	}
}

// cancellations reaches running jobs only where a run may be cut off.
func (l *load) cancellations() {
	for _, r := range slices.Clone(l.Requests) {
		if r.Kind == Enqueue && l.Strictness <= checker.Graceful && l.random.IntN(6) == 0 {
			l.cancel(r, r.At+workload.Between(l.random, time.Millisecond, 3*time.Second))
		}
	}
	for _, at := range l.times(1 + l.random.IntN(3)) {
		job := workload.Plan{Job: l.number(workload.Ordinary, plainKey), Behaviour: workload.Unwanted, Duration: time.Hour}
		l.request(Enqueue, at, job)
		l.request(Cancel, at+workload.Between(l.random, time.Millisecond, 3*time.Second), job)
	}
}

// cancel takes with a unique or debounced job all that may have been skipped for it.
func (l *load) cancel(enqueued Request, at time.Duration) {
	last := enqueued.Jobs[len(enqueued.Jobs)-1].Job
	if !hasLifeRule(last) {
		l.request(Cancel, at, enqueued.Jobs...)
		return
	}
	for _, r := range slices.Clone(l.Requests) {
		if r.Kind == Enqueue && len(r.Jobs) == 1 && r.At <= at && workload.BurstOf(r.Jobs[0].Job) == workload.BurstOf(last) {
			l.request(Cancel, at, r.Jobs...)
		}
	}
}

func (l *load) pauses() {
	for _, kinds := range [][2]RequestKind{{PauseTenant, ResumeTenant}, {PauseQueue, ResumeQueue}} {
		if at := l.times(1)[0]; l.random.IntN(3) > 0 {
			l.request(kinds[0], at)
			l.request(kinds[1], at+workload.Between(l.random, time.Second, checker.HearWithin+8*time.Second))
		}
	}
}
