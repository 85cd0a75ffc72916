package wait

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/calendar"
)

var hourly, daily = calendar.Every(time.Hour).Times, calendar.Times{Expr: "0 9 * * *", Zone: "Europe/Berlin"}

const at13, at14 = "report@2030-01-01T13:00:00Z", "report@2030-01-01T14:00:00Z"

func (s *story) put(times calendar.Times, args string) {
	s.feed(Definition{Name: "report", Times: times, At: s.now, Job: &kgo.Record{Value: []byte(args)}}.Record())
}

func (s *story) deleteSchedule() {
	for _, tombstone := range ScheduleTombstones("report") {
		s.feed(tombstone)
	}
}

func eachTakeover(t *testing.T, test func(s *story, takeOver func())) {
	for name, takeOver := range map[string]func(*story){
		"one owner": func(*story) {}, "after compaction": (*story).takeOver,
		"from a snapshot": func(s *story) {
			if s.Snapshot(s.now) != nil {
				s.restore()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory(t, Timers)
			test(s, func() { takeOver(s) })
		})
	}
}

func TestAPutOfTheSameTimesMovesNoTick(t *testing.T) {
	eachTakeover(t, func(s *story, takeOver func()) {
		s.put(hourly, "old")
		s.want()
		s.pass(90 * time.Minute) // with no worker
		s.put(hourly, "new")
		s.put(hourly, "new")
		takeOver()
		s.wantCounts(Counts{Due: 1})
		s.want(at13)
		if args := string(s.sent[at13].Value); args != "new" {
			s.t.Errorf("the job has the arguments %q", args)
		}
		s.put(hourly, "new")
		takeOver()
		s.want()
		s.pass(30 * time.Minute)
		s.want(at14)
		takeOver()
		s.want()
	})
}

func TestOtherTimesCountFromTheirPut(t *testing.T) {
	eachTakeover(t, func(s *story, takeOver func()) {
		s.put(hourly, "")
		s.want()
		s.pass(21 * time.Hour) // an hour after nine in Berlin
		s.put(daily, "")
		takeOver()
		s.want()
		s.pass(100 * time.Hour)
		takeOver()
		s.want("report@2030-01-06T08:00:00Z")
	})
}

func TestAScheduleThatIsDeletedAndPutAgainMakesUpForNoTick(t *testing.T) {
	eachTakeover(t, func(s *story, takeOver func()) {
		s.put(hourly, "")
		s.want()
		late := *s.log[1]
		s.deleteSchedule()
		s.pass(90 * time.Minute)
		s.put(hourly, "")
		s.feed(&late) // a former owner's progress
		takeOver()
		s.want()
		s.pass(30 * time.Minute)
		s.want(at14)
	})
}

func TestAScheduleThatChangesAsItTicksSendsNoOldJob(t *testing.T) {
	s := newStory(t, Timers)
	s.put(hourly, "old")
	s.want()
	s.pass(time.Hour)
	steps := s.Decide(s.now, s)
	s.put(hourly, "new")
	s.carryOut(&steps[0])
	s.want(at13)
	if args := string(s.sent[at13].Value); args != "new" {
		t.Errorf("the job has the arguments %q", args)
	}

	s.pass(time.Hour)
	steps = s.Decide(s.now, s)
	progress := steps[0].schedule.record("report")
	s.deleteSchedule()
	if s.carryOut(&steps[0]) != "" {
		t.Error("a deleted schedule has ticked")
	}
	s.feed(progress) // as if another owner had been quicker
	s.want()
	if left := s.liveKeys(); len(left)+len(s.stored.byName)+len(s.stored.times) > 0 {
		t.Errorf("the log still has %q, and the machine %d schedules", left, len(s.stored.byName))
	}
}

func TestTicksAndTimersTakeTurns(t *testing.T) {
	s := newStory(t, Timers)
	s.put(hourly, "")
	for number := range int64(100) {
		s.set(number, noon.Add(time.Minute), false)
	}
	s.want()
	s.pass(time.Hour)
	s.room = 3
	s.want("0", at13, "1")
}

func TestAScheduleInCodeShadowsAStoredOne(t *testing.T) {
	s := newStory(t, Timers)
	s.cfg.InCode = map[string]bool{"report": true}
	s.put(hourly, "")
	s.takeOver()
	s.pass(time.Hour)
	s.want()
	if name, ok := s.Shadows(s.log[0]); name != "report" || !ok {
		t.Errorf("Shadows has returned %q and %t", name, ok)
	}
}

func TestAScheduleThatIsPutAnewHasNoTickFromBefore(t *testing.T) {
	for _, hasNewOwner := range []bool{false, true} {
		s := newStory(t, Timers)
		s.put(hourly, "")
		s.want()
		late := *s.log[1]
		s.deleteSchedule()
		s.want()
		s.pass(90 * time.Minute)
		s.feed(&late)
		s.put(hourly, "")
		if hasNewOwner { // who reads a log that has not been compacted
			s.Machine = New(s.cfg)
			for _, raw := range s.log {
				s.Apply(raw)
			}
		}
		s.want()
		s.pass(30 * time.Minute)
		s.want(at14)
	}
}

func TestAPutThatATickOvertakesDoesNotRepeatIt(t *testing.T) {
	eachTakeover(t, func(s *story, takeOver func()) {
		s.put(calendar.Every(30*time.Minute).Times, "old")
		s.want()
		s.pass(time.Hour)
		s.want(at13)
		s.feed(Definition{Name: "report", Times: hourly, At: s.now.Add(-time.Second), Job: &kgo.Record{}}.Record())
		takeOver()
		s.want()
		s.pass(time.Hour)
		s.want(at14)
	})
}

func TestAStoredScheduleGoesOnAfterTheLastTickOfOneThatTheCodeHasGivenUp(t *testing.T) {
	s := newStory(t, Timers)
	s.put(hourly, "")
	s.want()
	s.pass(time.Hour)
	s.feed(&kgo.Record{Key: TickKey("report"), Value: Description(s.now, &kgo.Record{})})
	s.takeOver()
	s.want()
	if left := s.Ticks(); len(left) > 0 {
		t.Errorf("the log still has the ticks %v", left)
	}
	s.takeOver()
	s.want()
	s.pass(time.Hour)
	s.want(at14)
}
