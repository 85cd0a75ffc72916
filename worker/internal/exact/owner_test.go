package exact

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/test/sim"
)

// owner drives the machine of one partition, as package owner does.
type owner struct {
	*process
	*waits

	machine           *wait.Machine // nil until its first look
	read              int64         // the offset after the records that it has applied
	changes           wait.Changes
	writers           store
	underWay          int
	isProbing         bool
	probedAt          time.Time // when its last probe that was confirmed began; zero before the first
	troubledByWrites  time.Time
	isLeaving         bool
	graceRounds       int // that it goes on for after it has been replaced
	mover             *mover
	backlogs, signals backlogWait
}

func (o *owner) look() {
	if o.machine == nil {
		o.takeOver()
	}
	o.follow()
	if o.owner != o && !o.isLeaving {
		o.graceRounds--
		o.isLeaving = o.graceRounds < 0
	}
	if o.isLeaving || o.isDraining() {
		o.leave()
		return
	}
	for _, offset := range o.machine.Affected(o.changes) {
		if raw := o.at(offset); raw != nil {
			o.machine.Reconsider(raw)
		}
	}
	o.changes = wait.Changes{}
	o.writeMarks(o.now.Add(-tick))
	if o.isHalted() {
		return
	}
	o.takeSnapshot()
	o.decide()
	if o.holds == wait.Gates {
		o.forget()
		o.timeOut()
		o.move()
	}
}

func (o *owner) newMachine() *wait.Machine {
	return wait.New(wait.Config{
		Topic: o.holds, Partition: o.log.number, Spread: sim.OwnPartitions, Rules: o.rules, Orders: &o.orders, Stepped: o.stepped,
	})
}

func (o *owner) follow() {
	for _, raw := range o.from(o.read) {
		o.machine.Apply(raw)
	}
	o.read = o.end
}

// takeOver starts from the last snapshot, and must come to the same waits as from the whole log.
func (o *owner) takeOver() {
	o.machine, o.writers = o.newMachine(), o.newStore()
	stored := o.at(o.bookmark)
	if stored == nil {
		return
	}
	snapshot, err := wait.ParseSnapshot(stored)
	if err != nil {
		o.fail("cannot read a snapshot: %v", err)
		return
	}
	for _, offset := range snapshot.Offsets {
		if raw := o.at(offset); raw != nil {
			o.machine.Apply(raw)
		}
	}
	err, o.read = o.machine.Restore(snapshot), snapshot.End
	o.follow()
	whole := o.newMachine()
	for _, raw := range o.records {
		whole.Apply(raw)
	}
	restored, read := o.sortedWaits(o.machine), o.sortedWaits(whole)
	if err != nil || !slices.EqualFunc(restored, read, func(a, b wait.Indexed) bool { return reflect.DeepEqual(a, b) }) {
		o.fail("%s/%d has %+v after its snapshot, and %+v in its log; the error is %v", o.topic.name, o.log.number, restored, read, err)
	}
}

func (o *owner) sortedWaits(m *wait.Machine) []wait.Indexed {
	return slices.SortedFunc(m.All(o.now), func(a, b wait.Indexed) int { return cmp.Compare(a.Ref, b.Ref) })
}

func (o *owner) takeSnapshot() {
	if !o.Snapshots || o.underWay > 0 || o.random.IntN(40) > 0 {
		return
	}
	if records, _ := o.machine.SinceSnapshot(); records == 0 {
		return
	}
	if snapshot := o.machine.Snapshot(o.now); snapshot != nil {
		o.write(plan.Raw{Partition: o.log.number, Record: snapshot.Record()}, func(at wire.Position, err error) {
			if err == nil {
				o.bookmark = at.Offset
			}
		})
	}
}

// write makes one try at a record of the owner's own topic.
func (o *owner) write(record plan.Record, done func(wire.Position, error)) {
	target := map[wait.Topic]plan.Target{wait.Timers: plan.Timers, wait.Gates: plan.Gates}[o.holds]
	o.writers[target].start(record, done)
}

func (o *owner) decide() {
	if o.machine.Next(o.pacer.allowance > 0) > o.now.UnixMicro() || !o.probe() {
		return
	}
	o.machine.NoteOutage(slices.MaxFunc([]time.Time{o.troubledAt, o.troubledByWrites}, time.Time.Compare))
	o.machine.NoteRead(o.probedAt)
	steps, read := o.machine.Decide(o.now, &o.pacer), o.read
	for i := range steps {
		o.checkChoice(&steps[i])
		x := &execution{owner: o, step: &steps[i], decidedAt: read}
		o.underWay++
		if x.step.NeedsRecord() && o.random.IntN(4) == 0 { // its record is not in memory, so the log may overtake it
			o.AfterFunc(o.between(0, 3*tick), x.begin)
		} else {
			x.begin()
		}
	}
}

// probe reports whether the owner may decide.
func (o *owner) probe() bool {
	isFirst := o.holds == wait.Gates && o.probedAt.IsZero()
	isNeeded := isFirst || (o.machine.HasLapsedLease(o.now) && o.now.Sub(o.probedAt) > 2*tick)
	if began := o.now; isNeeded && !o.isProbing {
		o.isProbing = true
		o.write(plan.Raw{Partition: o.log.number, Record: &kgo.Record{Key: wait.ProbeKey()}}, func(_ wire.Position, err error) {
			if o.isProbing = false; err == nil {
				o.probedAt = o.now
			}
			if err != nil || o.now.Sub(began) > 3*time.Second {
				o.troubledByWrites = o.now
			}
		})
	}
	return !isNeeded
}

func (o *owner) writeMarks(sentBy time.Time) {
	steps := o.machine.Marks(sentBy)
	for i := range steps {
		o.underWay++
		(&execution{owner: o, step: &steps[i]}).begin()
	}
}

// leave gives the partition up once all that the next owner should know is written.
func (o *owner) leave() {
	o.isLeaving = true
	o.writeMarks(o.now.Add(time.Hour))
	if o.underWay > 0 || !o.mover.isIdle() {
		return
	}
	o.owners = slices.DeleteFunc(o.owners, func(other *owner) bool { return other == o })
	if o.owner == o {
		o.owner = nil
	}
}

// backlogWait follows the jobs that were in the queue's topic at one moment through that and the retry topic.
type backlogWait struct {
	since time.Time
	stage int
	until []int64 // by the index in world.shared
}

// forget tells the machine when no job can turn up any more that was enqueued before some time.
func (o *owner) forget() {
	b := &o.backlogs
	for i, end := range b.until {
		if o.shared[i].start < end {
			return
		}
	}
	switch b.stage++; b.stage {
	case 1:
		b.since = o.now
	case 4:
		o.machine.NotePassed(b.since.Add(-time.Second))
		b.stage = 0
	}
	b.until = b.until[:0]
	for _, s := range o.shared {
		b.until = append(b.until, s.end)
	}
}

// timeOut tells the machine when no signal can turn up any more that was enqueued before some time.
func (o *owner) timeOut() {
	b := &o.signals
	if b.until == nil && o.machine.AwaitsSignals() && (!o.Ordered || o.hasMovedAll()) {
		b.since = o.now
		for _, s := range o.shared {
			b.until = append(b.until, s.end)
		}
	}
	for i, end := range b.until {
		if s := o.shared[i]; s.start < end && (o.Ordered || s.topic.name == o.names.Queue) {
			return
		}
	}
	if b.until != nil {
		o.machine.NoteSignalsArrived(b.since)
		b.until = nil
	}
}

// hasMovedAll reports whether each signal of an ordered queue is in the retry topic, or has been.
func (w *world) hasMovedAll() bool {
	return !slices.ContainsFunc(w.topics[w.names.Queue].all(), func(raw *kgo.Record) bool {
		job, _ := wire.ParseJob(raw)
		return job.IsSignal() && !w.passed[raw]
	})
}

// execution is the [plan.Host] of one step.
type execution struct {
	*owner
	step       *wait.Step
	decidedAt  int64 // the offset that the owner had read up to
	record     *kgo.Record
	hasArrived bool
}

func (x *execution) begin() {
	s := x.step
	if s.NeedsRecord() {
		x.record = x.at(s.Ref.Offset())
	}
	switch {
	case s.IsCheck():
		x.followOrders()
		x.machine.Checked(s, x.record)
		x.underWay--
	case s.NeedsRecord() && (x.record == nil || !x.machine.Stands(s)):
		x.Done(new(plan.Write), nil)
	default:
		plan.Execute(s.Plan(x.record), x)
	}
}

func (x *execution) Start(w *plan.Write, done func(wire.Position, error)) {
	if w.Target != plan.Retry {
		x.write(w.Record, done)
		return
	}
	started := x.writers[plan.Retry].start(w.Record, done)
	started.onArrival = func() {
		x.noteSend(x.record, started.record, x.decidedAt)
		x.sentBy[string(x.record.Key)] = x.owner
	}
}

func (x *execution) Finished(w *plan.Write, _ wire.Position, _ error) {
	if w.Target == plan.Retry {
		x.noteArrival()
	}
}

func (x *execution) noteArrival() {
	if x.step.IsPaced() && !x.hasArrived {
		x.pacer.pace.Arrived()
	}
	x.hasArrived = true
}

func (x *execution) Retries(w *plan.Write, _ error, again func()) bool {
	if x.isLeaving || x.step.IsRepeated() || (w.Target == plan.Retry && !x.machine.Stands(x.step)) {
		return false
	}
	x.AfterFunc(partlog.RetryPause, again)
	return true
}

func (x *execution) Done(failed *plan.Write, _ error) {
	x.noteArrival()
	x.machine.Done(x.step, failed == nil, x.now)
	x.underWay--
}
