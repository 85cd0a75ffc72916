package middleware_test

import (
	"cmp"
	"container/heap"
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shareq-go/shareq"
)

const (
	simSlots   = 20
	timerTick  = 50 * time.Millisecond // timers fire in bunches
	snoozeCost = time.Millisecond      // of a slot's time
)

func tenantOf(msg *shareq.Message) string { return string(msg.Key) }

// flood is one tenant's burst of jobs on simulated workers, in virtual time. Each
// delivery goes to a worker at random, whose slots take jobs in order of arrival.
// Meanwhile a quiet tenant sends jobs that take no time, well within its limit.
type flood struct {
	seed    uint64
	limit   func() shareq.Middleware // called for each worker
	workers int
	jobs    int
	gap     time.Duration // between the flood's jobs
	runTime func(random *rand.Rand, sinceStart time.Duration) time.Duration
	quiet   time.Duration // between the quiet tenant's jobs
}

type floodResult struct {
	snoozes      map[string]int
	starts       [][]time.Time // of the flood's jobs, by worker
	peak         int           // the most that ran at once in one worker
	busy, took   time.Duration
	quietLatency time.Duration // the worst
}

func (r floodResult) snoozesPerJob(jobs int) (mean float64, most int) {
	sum := 0
	for _, n := range r.snoozes {
		sum, most = sum+n, max(most, n)
	}
	return float64(sum) / float64(jobs), most
}

// simulation does one thing at a time, and lets the limiter's goroutines come to rest after
// each. So its seed decides the result, and the order in which goroutines wake does not.
type simulation struct {
	flood
	floodResult
	t      *testing.T
	random *rand.Rand
	began  time.Time

	agenda                agenda
	planned               int
	reports               chan slotReport
	unfinished, floodLeft int
	pools                 []*simWorker
}

type action struct {
	at     time.Time
	number int // orders the actions of one instant
	do     func()
}

// agenda is a heap, with the next action first.
type agenda []action

func (a agenda) Len() int { return len(a) }
func (a agenda) Less(i, j int) bool {
	return cmp.Or(a[i].at.Compare(a[j].at), a[i].number-a[j].number) < 0
}
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(x any)   { *a = append(*a, x.(action)) }

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

type simWorker struct {
	number        int
	handler       shareq.Handler
	inbox         []*shareq.Message
	free, running int
}

// slotReport says that a job is through the limiter, or else that its slot has a result.
type slotReport struct {
	worker  *simWorker
	msg     *shareq.Message
	finish  chan struct{} // lets the handler return; nil for a result
	outcome shareq.Outcome
	wait    time.Duration
}

func (f flood) run(t *testing.T) floodResult {
	s := &simulation{
		flood: f, floodResult: floodResult{snoozes: map[string]int{}, starts: make([][]time.Time, f.workers)},
		t: t, random: rand.New(rand.NewPCG(f.seed, 2)), began: time.Now(),
		reports: make(chan slotReport, f.workers*simSlots), floodLeft: f.jobs,
	}
	for number := range f.workers {
		w := &simWorker{number: number, free: simSlots}
		w.handler = f.limit()(shareq.HandlerFunc(func(_ context.Context, msg *shareq.Message) error {
			finish := make(chan struct{})
			s.reports <- slotReport{worker: w, msg: msg, finish: finish}
			<-finish
			return nil
		}))
		s.pools = append(s.pools, w)
	}
	for i := range f.jobs {
		s.after(time.Duration(i)*f.gap, func() { s.enqueue("flood", i) })
	}
	s.sendQuietly(0)
	for s.floodLeft > 0 || s.unfinished > 0 {
		s.step()
	}
	return s.floodResult
}

func (s *simulation) after(d time.Duration, do func()) {
	s.planned++
	heap.Push(&s.agenda, action{time.Now().Add(d), s.planned, do})
}

// step takes in what the slots have to report, or else does the next thing on the agenda.
func (s *simulation) step() {
	var due <-chan time.Time
	if len(s.agenda) > 0 {
		due = time.After(time.Until(s.agenda[0].at))
	}
	var reports []slotReport
	select {
	case r := <-s.reports:
		reports = append(reports, r)
	case <-due:
	}
	for synctest.Wait(); len(s.reports) > 0; {
		reports = append(reports, <-s.reports)
	}
	slices.SortFunc(reports, func(a, b slotReport) int { return cmp.Compare(a.msg.ID, b.msg.ID) })
	for _, r := range reports {
		if r.finish != nil {
			s.start(r)
		} else {
			s.settle(r)
		}
	}
	if len(reports) == 0 {
		heap.Pop(&s.agenda).(action).do()
	}
}

func (s *simulation) sendQuietly(i int) {
	s.after(s.quiet, func() {
		if s.floodLeft > 0 {
			s.enqueue("quiet", i)
			s.sendQuietly(i + 1)
		}
	})
}

func (s *simulation) enqueue(tenant string, i int) {
	s.unfinished++
	s.deliver(&shareq.Message{ID: tenant + strconv.Itoa(i), Key: []byte(tenant), EnqueuedAt: time.Now()})
}

func (s *simulation) deliver(msg *shareq.Message) {
	w := s.pools[s.random.IntN(s.workers)]
	w.inbox = append(w.inbox, msg)
	s.fillSlot(w)
}

func (s *simulation) fillSlot(w *simWorker) {
	if w.free == 0 || len(w.inbox) == 0 {
		return
	}
	r := slotReport{worker: w, msg: w.inbox[0]}
	w.free, w.inbox = w.free-1, w.inbox[1:]
	go func() {
		r.outcome, r.wait = shareq.OutcomeOf(w.handler.Handle(s.t.Context(), r.msg))
		s.reports <- r
	}()
}

func (s *simulation) start(r slotReport) {
	if tenantOf(r.msg) == "quiet" {
		s.quietLatency = max(s.quietLatency, time.Since(r.msg.EnqueuedAt))
		s.after(0, func() { close(r.finish) })
		return
	}
	w, runTime := r.worker, s.runTime(s.random, time.Since(s.began))
	w.running++
	s.starts[w.number], s.peak, s.busy = append(s.starts[w.number], time.Now()), max(s.peak, w.running), s.busy+runTime
	s.after(runTime, func() {
		w.running--
		s.floodLeft--
		s.took = time.Since(s.began)
		close(r.finish)
	})
}

func (s *simulation) settle(r slotReport) {
	var cost time.Duration
	switch r.outcome {
	case shareq.Succeeded:
		s.unfinished--
	case shareq.Snoozed:
		s.snoozes[r.msg.ID]++
		cost = snoozeCost
		s.after(time.Until(time.Now().Add(r.wait+timerTick).Truncate(timerTick)), func() { s.deliver(r.msg) })
	default:
		s.t.Fatalf("job %s %v, which spends an attempt", r.msg.ID, r.outcome)
	}
	s.after(cost, func() {
		r.worker.free++
		s.fillSlot(r.worker)
	})
}
