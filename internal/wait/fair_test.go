package wait

import (
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/shareq-go/shareq/internal/rule"
)

func TestATurnGoesByPriorityThenByFewestSlotsThenByAge(t *testing.T) {
	s := newStory(t, Gates)
	for number := range int64(10) {
		s.enter(rule.Fairness(), "large", number)
	}
	s.enter(rule.Fairness(), "small", 20)
	s.enterUrgent(rule.Fairness(), "idle", 30, -1)
	s.enterUrgent(rule.Fairness(), "large", 10, 1)
	s.enter(rule.Fairness(), "", 40)
	s.room = 0 // a fair queue has a pace of its own
	s.want("10", "20", "40", "0")
	s.wantCounts(Counts{Due: 10, AwaitingTurn: 10, Holding: leastLead})
	s.write(Start{Permit: s.sent["10"].Permits[0], Report: Report{Vacant: 100}})
	s.want("1", "2", "3", "4", "5", "6", "7", "8", "9", "30")
}

func TestJobsThatAVanishedWorkerHoldsStopCounting(t *testing.T) {
	s := newStory(t, Gates)
	for number := range int64(100) {
		s.enter(rule.Fairness(), "", number)
	}
	s.want("0", "1", "2", "3")
	s.pass(2 * time.Second)
	s.want("4", "5")
	s.write(Start{Permit: s.sent["4"].Permits[0], Report: Report{Vacant: 1}})
	s.want()
	s.pass(2 * time.Second)
	s.want("6", "7")
	s.write(Start{Permit: s.sent["6"].Permits[0], Report: Report{Vacant: 1}})
	s.want("8", "9", "10", "11")
}

func TestAnIdleWorkerGetsJobsThoughAVanishedOneHoldsMany(t *testing.T) {
	s := newStory(t, Gates)
	for number := range int64(1000) {
		s.enter(rule.Fairness(), "", number)
	}
	s.settle()
	s.write(Start{Permit: s.sent["0"].Permits[0], Report: Report{Worker: 1, Vacant: 200}})
	s.settle()
	s.write(Start{Permit: s.sent["1"].Permits[0], Report: Report{Worker: 2, Vacant: 20}})
	for range 2 {
		s.want()
		s.pass(time.Second)
		probes := s.settle()
		if len(probes) != 1 {
			t.Fatalf("after a second without a report, %q were sent", probes)
		}
		s.write(Start{Permit: s.sent[probes[0]].Permits[0], Report: Report{Worker: 2, Vacant: 20}})
	}
	if sent := s.settle(); len(sent) < 20 {
		t.Errorf("%d jobs were sent for 20 vacant slots", len(sent))
	}
}

func TestASlotThatIsVacantForAMomentMakesNoJobLost(t *testing.T) {
	s := newStory(t, Gates)
	for number := range int64(200) {
		s.enter(rule.Fairness(), "", number)
	}
	waiting := s.settle()
	for started := 1; started <= 20; started++ {
		job := s.sent[waiting[0]]
		s.write(Start{Permit: job.Permits[0]})
		waiting = append(waiting[1:], s.settle()...)
		s.pass(10 * time.Second)
		waiting = append(waiting, s.settle()...)
		s.write(Return{Permit: job.Permits[0], Job: &job, Report: Report{Ran: 10 * time.Second, Vacant: 1}})
		if waiting = append(waiting, s.settle()...); len(waiting) > 2*leastLead+1 {
			t.Fatalf("after %d starts, %d jobs are sent ahead", started, len(waiting))
		}
	}
}

func TestFewJobsAreSentWhileLongOnesHaveEverySlot(t *testing.T) {
	s := newStory(t, Gates)
	for number := range int64(100) {
		s.enter(rule.Fairness(), "", number)
	}
	for range 24 * 60 {
		s.settle()
		s.pass(time.Minute)
	}
	if len(s.sent) > leastLead+17 {
		t.Errorf("%d jobs were sent in a day in which none started", len(s.sent))
	}
}

// fleet is 100 slots, which are some time away from the owner.
type fleet struct {
	*story
	delay   time.Duration // each way
	workers int           // with equal parts of the slots
	lengths map[string]time.Duration

	tenantOf  map[string]string
	arriving  []fleetJob
	running   []*fleetJob
	returning []fleetWrite
	slotTime  map[string]int // in milliseconds
}

type fleetJob struct {
	id         string
	at         time.Time // of its arrival, or its start
	worker     int
	isReported bool
}

type fleetWrite struct {
	at    time.Time
	write func()
}

const fleetSlots = 100

func newFleet(t *testing.T, delay time.Duration, lengths map[string]time.Duration) *fleet {
	return &fleet{story: newStory(t, Gates), delay: delay, workers: 1, lengths: lengths, tenantOf: map[string]string{}}
}

func (f *fleet) add(tenant string, jobs int) {
	for range jobs {
		id := strconv.Itoa(len(f.tenantOf))
		f.enter(rule.Fairness(), tenant, int64(len(f.tenantOf)))
		f.tenantOf[id] = tenant
	}
}

// work returns each tenant's part of the slots' time.
func (f *fleet) work(length time.Duration) map[string]float64 {
	f.slotTime = map[string]int{}
	for range length.Milliseconds() {
		f.pass(time.Millisecond)
		for ; len(f.returning) > 0 && !f.returning[0].at.After(f.now); f.returning = f.returning[1:] {
			f.returning[0].write()
		}
		for _, id := range f.settle() {
			f.arriving = append(f.arriving, fleetJob{id: id, at: f.now.Add(f.delay)})
		}
		f.runSlots()
	}
	parts := map[string]float64{}
	for tenant, millis := range f.slotTime {
		parts[tenant] = float64(millis) / float64(length.Milliseconds()*fleetSlots)
	}
	return parts
}

func (f *fleet) vacantSlots() (byWorker []int) {
	byWorker = slices.Repeat([]int{fleetSlots / f.workers}, f.workers)
	for _, j := range f.running {
		byWorker[j.worker]--
	}
	return byWorker
}

func (f *fleet) runSlots() {
	vacant := f.vacantSlots()
	f.running = slices.DeleteFunc(f.running, func(j *fleetJob) bool {
		job, report := f.sent[j.id], Report{Ran: f.now.Sub(j.at), Worker: uint32(j.worker), Vacant: vacant[j.worker]}
		hasEnded := report.Ran >= f.lengths[f.tenantOf[j.id]]
		back := fleetWrite{at: f.now.Add(f.delay), write: func() { f.write(Return{Permit: job.Permits[0], Job: &job, Report: report}) }}
		if !hasEnded && (j.isReported || report.Ran < 25*time.Millisecond) {
			return false
		}
		if !hasEnded {
			j.isReported, back.write = true, func() { f.write(Start{Permit: job.Permits[0], Report: report}) }
		}
		f.returning = append(f.returning, back)
		return hasEnded
	})
	for vacant = f.vacantSlots(); len(f.running) < fleetSlots && len(f.arriving) > 0 && !f.arriving[0].at.After(f.now); f.arriving = f.arriving[1:] {
		worker := slices.Index(vacant, slices.Max(vacant))
		vacant[worker]--
		f.running = append(f.running, &fleetJob{id: f.arriving[0].id, at: f.now, worker: worker})
	}
	for _, j := range f.running {
		f.slotTime[f.tenantOf[j.id]]++
	}
}

func TestSlotsAreSharedByWeightAndNotStarts(t *testing.T) {
	f := newFleet(t, 10*time.Millisecond, map[string]time.Duration{"quick": 20 * time.Millisecond, "slow": 2 * time.Second})
	f.add("slow", 1000)
	f.add("quick", 40_000)
	for _, weight := range []int{1, 3} {
		f.override(rule.Fairness().ID, "slow", weight)
		f.work(3 * time.Second)
		parts, want := f.work(4*time.Second), float64(weight)/float64(weight+1)
		if math.Abs(parts["slow"]-want) > 0.05 || math.Abs(parts["quick"]-(1-want)) > 0.05 {
			t.Errorf("with a weight of %d to 1, the tenants had %v of the slots", weight, parts)
		}
	}
}

func TestATenantAloneFillsTheSlotsAndKeepsNoOtherWaiting(t *testing.T) {
	for _, delay := range []time.Duration{3 * time.Millisecond, 50 * time.Millisecond} {
		f := newFleet(t, delay, map[string]time.Duration{"large": 50 * time.Millisecond, "small": time.Second})
		f.add("large", 15_000)
		f.work(2 * time.Second)
		if busy := f.work(2 * time.Second)["large"]; busy < 0.95 {
			t.Errorf("%v from their owner, %.0f%% of the slots were busy", delay, 100*busy)
		}
		f.add("small", 1)
		if within := delay + 50*time.Millisecond; f.work(within)["small"] == 0 {
			t.Errorf("%v from its owner, another tenant's job has not started within %v", delay, within)
		}
	}
}

func TestATenantWhoseJobsTakeNoTimeLeavesNoSlotsIdle(t *testing.T) {
	f := newFleet(t, 20*time.Millisecond, map[string]time.Duration{"slow": 500 * time.Millisecond})
	f.add("instant", 60_000)
	f.add("slow", 2000)
	f.work(2 * time.Second)
	if busy := f.work(time.Second)["slow"]; busy < 0.6 || f.Counts(f.now).Due < 10_000 {
		t.Errorf("the slow tenant had %.0f%% of the slots, and %d jobs are left", 100*busy, f.Counts(f.now).Due)
	}
}

func TestATenantAloneFillsTheSlotsOfManySmallWorkers(t *testing.T) {
	for _, workers := range []int{1, 4, 20} {
		f := newFleet(t, 25*time.Millisecond, map[string]time.Duration{"alone": 20 * time.Millisecond})
		f.workers = workers
		f.add("alone", 30_000)
		f.work(4 * time.Second)
		if busy := f.work(2 * time.Second)["alone"]; busy < 0.95 {
			t.Errorf("%.0f%% of the slots of %d workers were busy", 100*busy, workers)
		}
	}
}
