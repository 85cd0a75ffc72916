package wait

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/calendar"
)

// feedAndDelete gives a machine records of any content, lets time pass, and deletes them all.
func (s *story) feedAndDelete(records ...*kgo.Record) {
	for _, raw := range records {
		s.feed(raw)
		s.settle()
	}
	s.pass(time.Hour)
	s.settle()
	for _, raw := range slices.Clone(s.log) {
		s.feed(&kgo.Record{Key: raw.Key})
	}
	if s.settle(); s.Len() != 0 {
		s.t.Errorf("%d jobs are left", s.Len())
	}
}

func FuzzHome(f *testing.F) {
	job := numberedJob(1)
	keyOf := func(name byte) []byte { return recordKey(homePrefix, recordName{name}.in(homeOf(job.ID))) }
	valueOf := func(of form) []byte {
		head := headOf(of, job)
		head.run, head.due = 1, noon.Add(time.Minute).UnixMicro()
		write := head.withJob(0, recordName{}.in(homeOf(job.ID)), job)
		if !slices.Contains([]form{formArrival, formBid, formGiveBack, formLease, formWait, formReturn}, of) {
			write = head.withBody(0, recordName{}.in(homeOf(job.ID)), []byte(`{"name":"a"}`))
		}
		value, _ := write.Body()
		return value
	}
	for _, of := range []form{formBid, formGiveBack, formLease, formWait, formReturn, formStep, formSignal, formChild, formEnded, formSent, formHurry} {
		f.Add(valueOf(formArrival), valueOf(of), valueOf(formWait))
	}
	f.Fuzz(func(t *testing.T, first, second, third []byte) {
		newStory(t, Gates).feedAndDelete(
			&kgo.Record{Key: keyOf(1), Value: first}, &kgo.Record{Key: keyOf(2), Value: second}, &kgo.Record{Key: keyOf(3), Value: third})
	})
}

func FuzzStoredSchedule(f *testing.F) {
	definition := Definition{Name: "a", Times: calendar.Times{Expr: "*/5 * * * *", Zone: "Europe/Berlin"}, At: noon, Job: numberedJob(1).Record("")}
	stored, progressed := definition.Record(), progress{from: noon.UnixMicro()}.record("a")
	f.Add(stored.Value, progressed.Value)
	f.Fuzz(func(t *testing.T, first, second []byte) {
		newStory(t, Timers).feedAndDelete(&kgo.Record{Key: stored.Key, Value: first}, &kgo.Record{Key: progressed.Key, Value: second})
	})
}
