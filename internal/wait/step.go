package wait

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

type action uint8

const (
	fire     action = iota // send a timer's job, and then delete the timer
	discard                // delete a timer whose job has been sent before
	send                   // send a gate's job with its permit
	dismiss                // send a gate's job with a verdict, and then delete its entry
	complete               // send a batch's callback with its counts, and then replace its entry with an end
	check                  // find out whether a gate's holder is cancelled

	fireTick      // send the job of a stored schedule, and then write its progress
	storeProgress // write that of a stored schedule which has changed, or delete it

	sendFromHome    // send a job with steps, with a ticket
	resendFromHome  // send a copy that has come home, with a new ticket or a void one, and then delete it
	dismissFromHome // send a duplicate with its verdict, and then delete it
	checkAtHome     // find out whether the job that has an id is cancelled

	// These need no record to be read.
	writeMark
	deleteEntry // an end that has expired, or a second entry of one job
	deleteMark
	deleteMember
	writeCursor
	deleteCursor
	writeGrant
	writeRaise
	deleteSteering // a grant or a throttle

	markAtHome
	deleteAtHome
	deleteArrival // the second arrival of a job with steps
	dropSignal
)

func (a action) isAtHome() bool { return (a >= sendFromHome && a <= checkAtHome) || a >= markAtHome }

// Step is something that a machine has decided. A machine keeps no job in memory, so the step becomes a
// plan only once its record has been read.
type Step struct {
	Ref Ref // of the wait; 0 if it is about none

	action    action
	paced     bool
	firesOnce bool // of a timer
	sameJob   bool // of a dismiss
	doubled   bool // likewise
	prefix    byte // of a deleteSteering
	partition int32
	key       wire.EntryKey // of a timer, only Wait is set
	// at is when a timer or a tick was due, when a holder or a callback was sent, the machine's end at a check, or the partition of a raise.
	at       int64
	rule     *rule.Rule // of a send or a mark
	verdict  string     // of a dismiss
	message  *string    // the error of a dismiss, if it has one; or the holders of a raise
	batch    *doneBatch // of a complete
	cursor   *Cursor    // of a writeCursor or a deleteCursor
	home     *homeStep
	schedule *scheduleStep
	stepped  map[string]bool // as in [Config], if an earlier owner may have sent the job
}

// ErrOtherRecord means that a step's offset holds a record other than the one that was applied, as when a log has lost its end.
var ErrOtherRecord = errors.New("it has another key than before")

// NeedsRecord reports whether Plan must be given the record at Ref.
func (s *Step) NeedsRecord() bool { return s.action < writeMark }

// IsCheck reports whether the step has no plan, and is to be answered with [Machine.Checked].
func (s *Step) IsCheck() bool { return s.action == check || s.action == checkAtHome }

// IsRepeated reports whether the machine makes such a step again and again, so that one which fails need not be tried again.
func (s *Step) IsRepeated() bool { return s.action == writeRaise }

// IsPaced reports whether the step has taken room.
func (s *Step) IsPaced() bool { return s.paced }

// SendsCallback reports whether the step ends a batch.
func (s *Step) SendsCallback() bool { return s.action == complete }

// DropsSignal reports whether the step deletes a signal that no wait has taken.
func (s *Step) DropsSignal() bool { return s.action == dropSignal }

// Lateness returns how long ago the step's timer was due, unless it is no timer that fires by its time.
func (s *Step) Lateness(now time.Time) (late time.Duration, byTime bool) {
	late = now.Sub(time.UnixMicro(s.at))
	return late, (s.action == fire || s.action == fireTick) && s.at > 0 && late >= 0
}

// Verify returns [ErrOtherRecord] if the record that was read at Ref is not the step's.
func (s *Step) Verify(raw *kgo.Record) error {
	key, _ := entryKeyOf(raw)
	if s.action == fire || s.action == discard {
		key = wire.EntryKey{Wait: idOf(raw.Key)}
	} else if s.action.isAtHome() {
		key, _ = homeKeyOf(raw)
	}
	isOwn := key == s.key
	if s.schedule != nil {
		isOwn = s.schedule.isAbout(raw)
	}
	if !isOwn {
		return fmt.Errorf("offset %d of partition %d: %w", raw.Offset, s.partition, ErrOtherRecord)
	}
	return nil
}

// Plan returns the step's writes. They share their bytes with the record.
func (s *Step) Plan(raw *kgo.Record) (p plan.Plan) {
	if s.action.isAtHome() {
		return s.homePlan(raw)
	}
	switch s.action {
	case fireTick, storeProgress:
		return s.schedulePlan(raw)
	case fire:
		p.Then(toRetry(s.warnOfRepeat(timerJob(raw))))
		p.Then(s.deleteTimer(raw.Key))
	case discard:
		p.Then(s.deleteTimer(raw.Key))
	case send, dismiss, complete:
		job, hasPermit := s.gateJob(raw)
		p.Then(toRetry(s.warnOfRepeat(job)))
		if !hasPermit {
			p.Then(s.toGates(entryPrefix, s.batch.endValue(s.at)))
		}
	case writeMark:
		p.Then(s.toGates(markPrefix, markValue(s.at, s.rule.Limit)))
	case writeCursor:
		p.Then(plan.Write{Target: plan.Gates, Record: plan.Raw{Partition: s.partition, Record: s.cursor.Record()}})
	case deleteCursor:
		p.Then(plan.Write{Target: plan.Gates, Record: plan.Raw{Partition: s.partition, Record: &kgo.Record{Key: s.cursor.key()}}})
	case writeGrant:
		p.Then(s.toGates(grantPrefix, (&gateHead{form: formGrant}).append(nil)))
	case writeRaise:
		p.Then(plan.Write{Target: plan.Gates, Record: plan.Raw{Partition: int32(s.at), Record: raiseRecord(*s.message)}})
	case deleteSteering:
		p.Then(s.toGates(s.prefix, nil))
	case deleteEntry:
		p.Then(s.toGates(entryPrefix, nil))
	case deleteMark:
		p.Then(s.toGates(markPrefix, nil))
	case deleteMember:
		p.Then(s.toGates(memberPrefix, nil))
	}
	return p
}

func (s *Step) warnOfRepeat(record *kgo.Record) *kgo.Record {
	if len(s.stepped) == 0 {
		return record
	}
	if job, err := wire.ParseCopy(record); err == nil && s.stepped[job.Kind] && job.Ticket == nil {
		job.Journal = journal.WithMayRepeat(job.Journal)
		return job.Record("")
	}
	return record
}

func toRetry(job *kgo.Record) plan.Write {
	return plan.Write{Target: plan.Retry, Record: plan.Raw{Partition: partlog.AnyPartition, Record: job}}
}

func (s *Step) toGates(prefix byte, value []byte) plan.Write {
	record := &kgo.Record{Key: recordKey(prefix, s.key), Value: value}
	return plan.Write{Target: plan.Gates, Record: plan.Raw{Partition: s.partition, Record: record}}
}

func (s *Step) deleteTimer(key []byte) plan.Write {
	tombstone := &kgo.Record{Key: key}
	if s.firesOnce {
		tombstone.Headers = []kgo.RecordHeader{{Key: headerFired}}
	}
	return plan.Write{Target: plan.Timers, Record: plan.Raw{Partition: s.partition, Record: tombstone}}
}

// timerJob returns the record in a timer. One that cannot be read becomes a dead letter as it is.
func timerJob(raw *kgo.Record) *kgo.Record {
	t, err := DecodeTimer(raw)
	if err == nil {
		return t.Record
	}
	job, _ := wire.ParseJob(raw)
	letter := wire.Copy{Job: job, Verdict: string(shareq.ReasonMalformed), Error: "unreadable timer: " + err.Error()}
	return letter.Record("")
}

// gateJob returns the record in an entry, with what the step adds to it.
func (s *Step) gateJob(raw *kgo.Record) (_ *kgo.Record, hasPermit bool) {
	record, err := decodeJob(raw.Value)
	switch {
	case err != nil || (s.action == dismiss && s.verdict == ""):
		key := recordKey(entryPrefix, s.key)
		letter := wire.Copy{
			Job:     wire.Job{Key: key, Value: raw.Value, Headers: []kgo.RecordHeader{{Key: wire.HeaderID, Value: key}}},
			Verdict: string(shareq.ReasonMalformed), Error: "unreadable entry of a gate",
		}
		return letter.Record(""), false
	case s.action == complete:
		job, _ := wire.ParseCopy(record) // the worker that wrote it could read it
		job.Headers = append(job.Headers, s.batch.CountsHeader())
		job.ReadyAt = time.UnixMicro(s.at).Truncate(time.Millisecond)
		return job.Record(""), false
	case s.action == dismiss && s.message != nil:
		return withError(record, s.verdict, *s.message), false
	case s.action == dismiss:
		record.Headers = append(record.Headers, wire.VerdictHeader(s.verdict))
		if s.sameJob {
			record.Headers = append(record.Headers, wire.SameJobHeader())
		}
		if s.doubled {
			record.Headers = append(record.Headers, wire.DoubledHeader())
		}
		return record, false
	}
	permit := wire.Permit{Rule: s.rule.ID, Period: s.rule.Period, Partition: s.partition, Key: s.key, Cost: costOf(raw)}
	record.Headers = permit.AppendHeaders(record.Headers)
	return record, true
}
