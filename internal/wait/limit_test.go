package wait

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

var (
	oneAtOnce = rule.Rule{ID: rule.ID{Type: rule.Concurrency, Name: "one"}, Limit: 1}
	tenTokens = rule.Rule{ID: rule.ID{Type: rule.Rate, Name: "tokens"}, Limit: 10, Period: time.Minute}
)

func (s *story) enterUrgent(r rule.Rule, key string, number int64, priority int) {
	job := numberedJob(number)
	job.Headers = append(job.Headers, wire.PriorityHeader(priority))
	s.write(Entry{Rule: r, Key: key, Job: job, At: s.now})
}

func (s *story) enterCostly(number int64, cost int32) {
	s.write(Entry{Rule: tenTokens, Cost: cost, Job: numberedJob(number), At: s.now})
}

func (s *story) override(id rule.ID, key string, number int) {
	s.feed(Override{Rule: id, Key: key, Number: number}.Record(1))
}

// liveKeys returns those that compaction would leave.
func (s *story) liveKeys() (keys []string) {
	last := map[string]*kgo.Record{}
	for _, raw := range s.log {
		last[string(raw.Key)] = raw
	}
	for key, raw := range last {
		if raw.Value != nil {
			keys = append(keys, key)
		}
	}
	return keys
}

func TestACostlyJobIsNotOvertakenAndItsCostOutlastsATakeover(t *testing.T) {
	s := newStory(t, Gates)
	for number, cost := range []int32{4, 0, 8, 1, 11, 1} {
		s.enterCostly(int64(number), cost)
	}
	s.wantCounts(Counts{Due: 2, Waiting: 4})
	s.want("0", "1")
	s.succeed("0")
	s.succeed("1")
	s.takeOver()
	s.want()
	s.pass(tenTokens.Period)
	s.want("2", "3", "4 bad_cost", "5")
	if letter := s.sent["4"]; !strings.Contains(letter.Error, `costs 11, and the whole limit of the rate rule "tokens" is 10`) {
		t.Errorf("the job that costs too much has the error %q", letter.Error)
	}
}

func TestAnOverrideAppliesToWaitingJobsAndOutlastsOwners(t *testing.T) {
	s := newStory(t, Gates)
	s.cfg.Rules = NewRules(rule.Table{"kind": {{Rule: twoAtOnce}}})
	s.takeOver()
	for number := range int64(8) {
		s.enter(twoAtOnce, "acme", number)
	}
	s.override(twoAtOnce.ID, "another", 100)
	s.want("0", "1")
	s.override(twoAtOnce.ID, "acme", 3)
	s.want("2")
	s.override(twoAtOnce.ID, "acme", 1)
	s.succeed("0")
	s.succeed("1")
	s.want()
	s.restore()
	s.succeed("2")
	s.want("3")
	s.takeOver()
	s.want()
	s.override(twoAtOnce.ID, "acme", 0)
	s.want("4")

	s.override(twoAtOnce.ID, "acme", 1)
	s.cfg.Rules = NewRules(rule.Table{"kind": nil}) // a deploy has removed the rule
	s.takeOver()
	s.want("5", "6", "7")
}

func TestAThrottleDoesNotEndEarly(t *testing.T) {
	s := newStory(t, Gates)
	s.enter(twoAtOnce, "", 0)
	s.want("0")
	s.write(Throttle{Permit: s.sent["0"].Permits[0], Until: noon.Add(time.Second + time.Nanosecond)})
	s.enter(twoAtOnce, "", 1)
	s.pass(time.Second)
	s.want()
	s.pass(time.Microsecond)
	s.want("1")
}

func TestOfOverlappingThrottlesTheLatestEndCounts(t *testing.T) {
	for name, takeOver := range map[string]func(*story){
		"one owner": func(*story) {}, "after compaction": (*story).takeOver, "from a snapshot": func(s *story) { s.restore() },
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory(t, Gates)
			s.enter(twoAtOnce, "", 0)
			s.want("0")
			for _, seconds := range []time.Duration{10, 30, 20} {
				s.write(Throttle{Permit: s.sent["0"].Permits[0], Until: noon.Add(seconds * time.Second)})
			}
			s.succeed("0") // so the gate is empty
			takeOver(s)
			s.enter(twoAtOnce, "", 1)
			s.enter(twoAtOnce, "another", 2)
			s.want("2")
			s.pass(29 * time.Second)
			s.want()
			s.wantCounts(Counts{Waiting: 1, Holding: 1})
			s.pass(time.Second)
			s.want("1")
			s.succeed("1")
			s.succeed("2")
			s.want()
			if left := slices.DeleteFunc(s.liveKeys(), func(key string) bool { return key == snapshotKey }); len(left) > 0 {
				t.Errorf("the log still has %q", left)
			}
		})
	}
}

func TestALimitsGateGoesByPriorityAndThenByArrival(t *testing.T) {
	s := newStory(t, Gates)
	s.enter(oneAtOnce, "", 0)
	s.want("0")
	for number, priority := range []int{-1, 0, 5, 0, 5, 100} {
		s.enterUrgent(oneAtOnce, "", int64(number+1), priority)
	}
	s.want()
	last := "0"
	for _, next := range []string{"6", "3", "5", "2", "4", "1"} {
		s.succeed(last)
		s.want(next)
		s.restore()
		s.want()
		last = next
	}
	s.succeed(last)
	s.want()
	if left := s.liveKeys(); len(left) != 1 {
		t.Errorf("beside its snapshot, the log still has %q", left)
	}
}

func TestAnOrderedGateIgnoresPriorities(t *testing.T) {
	s := newStory(t, Gates)
	for number, priority := range []int{-1, 0, 5} {
		s.enterUrgent(rule.Order(), "", int64(number), priority)
	}
	for _, next := range []string{"0", "1", "2"} {
		s.want(next)
		s.succeed(next)
	}
}

func TestAnOwnerThatDiesBeforeItsMarkLeavesNoSecondHolder(t *testing.T) {
	for name, firstPriority := range map[string]int{"sent in the log's order": 0, "sent by a grant": 1} {
		s := newStory(t, Gates)
		s.enterUrgent(oneAtOnce, "", 0, firstPriority)
		for len(s.sent) == 0 {
			for _, step := range s.Decide(s.now, s) {
				s.carryOut(&step)
			}
		}
		s.enterUrgent(oneAtOnce, "", 1, 9)
		s.takeOver()
		if sent := s.settle(); !slices.Equal(sent, []string{"0"}) {
			t.Errorf("%s: the next owner has sent %q while job 0 may be running", name, sent)
		}
	}
}

func TestTwoOwnersThatGrantOnePermitSendOneJob(t *testing.T) {
	s := newStory(t, Gates)
	s.enterUrgent(oneAtOnce, "", 0, 1)
	late := s.Decide(s.now, s)
	s.enterUrgent(oneAtOnce, "", 1, 2)
	first := s.Machine
	s.takeOver()
	second := s.Decide(s.now, s)
	for _, step := range slices.Concat(late, second) {
		s.feed(step.Plan(nil).Stages[0][0].Record.(plan.Raw).Record)
	}
	for _, raw := range s.log[1:] {
		first.Apply(raw)
	}
	for owner, m := range []*Machine{first, s.Machine} {
		if steps := m.Decide(s.now, s); len(steps) != 1 || steps[0].Ref.Offset() != 0 {
			t.Errorf("owner %d has decided %+v, and not to send the job whose grant came first", owner, steps)
		}
	}
}

func TestAHolderTakesOnThePriorityOfItsWaiters(t *testing.T) {
	s, second := newStory(t, Gates), oneAtOnce
	second.Name, s.cfg.Spread = "second", 1
	s.takeOver()
	s.enter(second, "", 100)
	s.enter(oneAtOnce, "", 0)
	s.want("100", "0")
	holder := s.sent["0"]
	s.write(Entry{Rule: second, Job: &holder, At: s.now})
	for number := range int64(3) {
		s.enterUrgent(second, "", 101+number, 1)
	}
	s.enterUrgent(oneAtOnce, "", 1, 2)
	s.want()
	s.pass(raisePause)
	s.want()
	s.succeed("100")
	s.want("0")
	if permits := len(s.sent["0"].Permits); permits != 2 {
		t.Errorf("the holder has %d permits", permits)
	}
}

func TestOnlyTheUseOfARateIsRoundedUp(t *testing.T) {
	for ruleType, want := range map[rule.Type]time.Time{rule.Rate: noon.Add(time.Microsecond), rule.Unique: noon, rule.Debounce: noon} {
		stored := func(usedAt time.Time) string {
			write, _ := Return{Permit: wire.Permit{Rule: rule.ID{Type: ruleType}}, Job: new(wire.Copy), UsedAt: usedAt}.Encode(1)
			value, _ := write.Body()
			return string(value)
		}
		if stored(noon.Add(time.Nanosecond)) != stored(want) {
			t.Errorf("the end of a %v rule a nanosecond after noon is not stored as one at %v", ruleType, want)
		}
	}
}
