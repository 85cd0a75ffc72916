package wait

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unsafe"
)

func TestAnIndexEntryIs32Bytes(t *testing.T) {
	if timer, waiter := unsafe.Sizeof(timerEntry{}), unsafe.Sizeof(entry{}); timer != 32 || waiter != 32 {
		t.Errorf("a timer takes %d bytes, and a job at a gate %d", timer, waiter)
	}
}

func TestTheIndexAgreesWithAMap(t *testing.T) {
	type placed struct {
		timerEntry
		lane
	}
	random, model := rand.New(rand.NewPCG(1, 0)), map[keyID]placed{}
	var x timerIndex
	for n := range 60_000 {
		id := keyID{byte(random.IntN(256)), byte(random.IntN(32))}
		if got := x.remove(id); got != model[id].timerEntry {
			t.Fatalf("step %d: removed %+v, want %+v", n, got, model[id])
		}
		if delete(model, id); n < 20_000 && random.IntN(8) > 0 {
			model[id] = placed{timerEntry{id: id, ref: Ref(n + 1), due: random.Int64N(50)}, lane(random.IntN(2))}
			x.add(model[id].lane, model[id].timerEntry)
		}
		if n%500 > 0 {
			continue
		}
		first := [2]int64{Never, Never}
		for _, e := range model {
			first[e.lane] = min(first[e.lane], e.due)
		}
		if got := [2]int64{x.firstDue(0), x.firstDue(1)}; got != first || len(x.places) != len(model) {
			t.Fatalf("step %d: the first of %d are due at %v, want %v of %d", n, len(x.places), got, first, len(model))
		}
	}
	if x.most > shrinkFrom {
		t.Errorf("%d timers keep room for %d", len(model), x.most)
	}
}

func TestResumedJobsAndTimersTakeTurns(t *testing.T) {
	s := newStory(t, Timers)
	for number := range int64(100) {
		s.paused[strconv.FormatInt(number, 10)] = true
		s.set(number, PausedDue(), false)
	}
	s.want()
	clear(s.paused)
	s.review(Changes{Pauses: true})
	s.set(1000, noon, false)
	s.set(1001, noon, false)
	s.wantCounts(Counts{Due: 102})
	s.room = 5
	s.want("1000", "0", "1001", "1", "2")

	s.paused["3"] = true
	s.review(Changes{Pauses: true})
	s.wantCounts(Counts{Due: 96, Paused: 1})
}

func TestLeasesAndCancelledJobsNeedNoRoom(t *testing.T) {
	s := newStory(t, Timers)
	s.room = 0
	s.set(1, noon, false)
	s.set(2, noon.Add(time.Second), true)
	s.set(3, noon.Add(time.Hour), false)
	s.want()
	s.wantCounts(Counts{Due: 1, Leases: 1, Waiting: 1})
	s.pass(time.Second)
	s.cancelled["3"] = true
	s.review(Changes{Cancels: true})
	s.want("2", "3")
}

func TestACancellationByIDReadsOnlyItsJob(t *testing.T) {
	for _, topic := range []Topic{Timers, Gates} {
		s := newStory(t, topic)
		for number := range int64(5000) {
			if topic == Timers {
				s.set(number, noon.Add(time.Hour), false)
			} else {
				s.enter(twoAtOnce, "", number)
			}
		}
		s.settle()
		var changes Changes
		s.cancelled["4321"] = true
		changes.IDs.Add("4321")
		if read, sent := s.review(changes), s.settle(); read != 1 || len(sent) != 1 || !strings.HasPrefix(sent[0], "4321") {
			t.Errorf("topic %d: %d records were read, and %q sent", topic, read, sent)
		}
	}
}

func TestALeaseFiresOnceHoweverLateItsRenewalsLand(t *testing.T) {
	for name, meanwhile := range map[string]func(*story){
		"the same owner": func(*story) {}, "the next owner": (*story).takeOver, "one from a snapshot": func(s *story) { s.restore() },
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory(t, Timers)
			s.set(1, noon, true)
			s.want("1")
			meanwhile(s)
			s.set(1, noon, true)
			s.want()
			s.wantCounts(Counts{})
		})
	}
}

func TestALeaseThatLandsWhileItFiresIsKeptUntilItsJobHasArrived(t *testing.T) {
	s := newStory(t, Timers)
	s.set(1, noon, true)
	first := s.Decide(noon, s)
	s.set(1, noon, true)
	s.want()
	s.Done(&first[0], false, noon)
	s.pass(time.Second)
	s.want("1")
}

func TestALeaseWaitsOnceForItsWorkerAfterAnOutage(t *testing.T) {
	s := newStory(t, Timers)
	s.set(1, noon, true)
	s.set(2, noon, true)
	s.NoteOutage(noon)
	s.want()
	s.set(2, noon.Add(time.Minute), true)
	s.pass(leaseGrace)
	s.NoteOutage(s.now)
	s.want("1")
}

func TestOfTwoChangesToATimerOneFires(t *testing.T) {
	s := newStory(t, Timers)
	s.set(1, noon.Add(time.Hour), false)
	read, _ := TimerOf(s.log[0])
	read.Due = noon
	s.write(Change(read))
	s.want("1")
	s.write(Change(read))
	s.want()
	s.wantCounts(Counts{})
}

func TestAnObserverDoesNotShowATimerThatLandsAfterItHasFired(t *testing.T) {
	for name, write := range map[string]func(s *story, due time.Time){
		"a lease": func(s *story, due time.Time) { s.set(1, due, true) },
		"a changed timer": func(s *story, due time.Time) {
			read, _ := TimerOf(s.log[0])
			read.Due = due
			s.write(Change(read))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory(t, Timers)
			s.set(1, noon.Add(time.Hour), false)
			write(s, noon)
			s.want("1")
			observer := New(Config{Observes: true})
			for _, raw := range s.log {
				observer.Apply(raw)
			}
			for _, due := range []time.Time{noon.Add(time.Minute), noon} {
				write(s, due)
				observer.Apply(s.log[len(s.log)-1])
				if counts, shown := observer.Counts(noon), slices.Collect(observer.All(noon)); counts != (Counts{}) || len(shown) > 0 {
					t.Errorf("due at %v, it is counted as %+v and listed as %+v", due, counts, shown)
				}
			}
		})
	}
}
