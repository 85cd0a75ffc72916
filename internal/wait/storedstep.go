package wait

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/rare"
)

var tickWasOvertaken = rare.Mark("a schedule is edited or deleted as it ticks")

// scheduleStep is the part of a [Step] that is about a stored schedule.
type scheduleStep struct {
	progress // that it is to write; zero if it deletes that of a schedule which is gone
	of       *storedSchedule

	deletesNamesake bool
}

// begin returns a step that reads one of the schedule's records, since only those have its name.
func (ss *storedSchedules) begin(s *storedSchedule, a action) Step {
	s.isBusy = true
	ss.noteChange(s)
	step := Step{action: a, Ref: s.progressRef, schedule: &scheduleStep{of: s, deletesNamesake: s.hasNamesake}}
	if s.definition != 0 {
		step.Ref, step.schedule.progress = s.definition, progress{times: s.times.hash, from: s.from, last: s.last, basis: s.definition.Offset()}
	}
	return step
}

func (s *scheduleStep) stands(ref Ref) bool {
	if s.times == 0 {
		return s.of.definition == 0
	}
	return s.of.definition == ref
}

func (s *scheduleStep) isAbout(raw *kgo.Record) bool {
	name, _, _ := storedNameOf(raw)
	return idOf([]byte(definitionPrefix+name)) == s.of.id
}

func (s *Step) schedulePlan(raw *kgo.Record) (p plan.Plan) {
	name, _, _ := storedNameOf(raw)
	record := s.schedule.record(name)
	if s.schedule.times == 0 {
		record.Value = nil
	}
	if s.action == fireTick {
		d, _ := DefinitionOf(raw) // it has been read before
		tick := time.UnixMicro(s.at)
		p.Then(toRetry(s.warnOfRepeat(ScheduledJob(d.Job, TickID(name, tick), tick).Record(""))))
	}
	p.Then(s.toTimers(record))
	if s.schedule.deletesNamesake {
		p.Then(s.toTimers(&kgo.Record{Key: TickKey(name)}), s.toTimers(&kgo.Record{Key: DescriptionKey(name)}))
	}
	return p
}

func (s *Step) toTimers(record *kgo.Record) plan.Write {
	return plan.Write{Target: plan.Timers, Record: plan.Raw{Partition: s.partition, Record: record}}
}

func (ss *storedSchedules) done(step *Step, written bool) {
	s, wrote := step.schedule.of, step.schedule.progress
	if written && step.schedule.deletesNamesake {
		s.hasNamesake = false
	}
	switch s.isBusy = false; {
	case !written && step.action == fireTick:
		tickWasOvertaken.Reach()
	case !written:
	case wrote.times == 0: // its tombstone may take a moment to be read back
		s.progressRef = 0
	case s.definition != 0:
		s.from, s.last, s.isFromPut = max(s.from, wrote.from), max(s.last, wrote.last), false
		if s.definition == step.Ref {
			s.stored = wrote
		}
	}
	ss.noteChange(s)
}
