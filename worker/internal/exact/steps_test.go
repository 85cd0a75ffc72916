package exact

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/steprun"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/test/workload"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

// doSteps does what [workload.Stepper] does, and then calls then.
func (r *run) doSteps(left []workload.Step, then func()) {
	if r.interrupted != nil {
		r.finishSoon(workload.Cancelled, policy.Result{Outcome: shareq.Failed, Message: r.interrupted.Error()})
		return
	}
	if len(left) == 0 {
		then()
		return
	}
	one := left[0]
	steps, err := r.claim.Journal()
	if err != nil {
		r.fail("job %d runs without a journal: %v", r.plan.Job, err)
		return
	}
	goOn := func(step *journal.Step) {
		r.note(workload.Stepped, workload.StepValue(shareq.Position(r.claim.Job.Source), one.Number, r.outcomeOf(step)))
		r.doSteps(left[1:], then)
	}
	switch recorded := steps.Find(one.Name()); {
	case recorded != nil && recorded.State != journal.Waiting:
		goOn(recorded)
	case one.Type == journal.Do:
		r.perform(journal.Step{Name: one.Name(), Type: one.Type, State: journal.Succeeded, StartedAt: r.now}, goOn)
	default:
		r.suspension = r.newWait(one)
		r.finishSoon(workload.Snoozed, policy.Result{Outcome: shareq.Snoozed})
	}
}

// perform takes long enough, now and then, for a fault to come between two steps.
func (r *run) perform(step journal.Step, goOn func(*journal.Step)) {
	step.Result = strconv.AppendUint(nil, uint64(r.random.Uint32()), 10)
	longest := []time.Duration{time.Millisecond, time.Millisecond, time.Second}[r.random.IntN(3)]
	r.next = r.AfterFunc(r.between(0, longest), func() {
		r.claim.Record(step, func(err error) {
			r.AfterFunc(0, func() {
				switch {
				case r.interrupted != nil: // which has ended the run
				case err != nil:
					r.finishSoon(workload.Cancelled, policy.Result{Outcome: shareq.Failed, Message: err.Error()})
				default:
					r.next = nil
					goOn(&step)
				}
			})
		})
	})
}

func (r *run) newWait(one workload.Step) *journal.Step {
	step := &journal.Step{Name: one.Name(), Type: one.Type, State: journal.Waiting, StartedAt: r.now.Truncate(time.Millisecond)}
	switch one.Type {
	case journal.Sleep:
		step.Until = r.now.Add(workload.SleepLength)
	case journal.Signal:
		step.Signal, step.Until = "go", r.now.Add(workload.SignalTimeout)
	default:
		for i, spec := range r.tasks.Children(r.plan.Job) {
			record, id, err := steprun.BuildRecord(context.Background(), spec, steprun.Build{DefaultID: r.claim.Job.ID + "/call/" + strconv.Itoa(i)})
			if err != nil {
				r.fail("cannot build a child: %v", err)
				break
			}
			step.Children = append(step.Children, journal.Child{ID: id, State: journal.Waiting, Record: wire.AppendRecord(nil, record)})
		}
	}
	return step
}

func (r *run) outcomeOf(step *journal.Step) uint32 {
	number := func(result json.RawMessage) (value uint32) {
		_ = json.Unmarshal(result, &value) // or else it is found to be false
		return value
	}
	switch {
	case step.State == journal.TimedOut:
		return workload.TimedOut
	case step.Type == journal.Signal:
		return workload.OutcomeOf(r.plan.Job, number(step.Result))
	case step.Type == journal.Call:
		return workload.OutcomeOf(r.plan.Job, number(step.Children[0].Result), number(step.Children[1].Result))
	}
	return number(step.Result)
}

// homes is a [claim.Homes].
type homes struct {
	*process
	bids map[int32]*wait.Bids
}

// fetch calls read with a partition of the gates, once that can be reached.
func (h *homes) fetch(partition int32, read func(*log)) {
	h.soon(func() {
		if h.isConnected() {
			read(h.topics[h.names.Gates].partitions[partition])
		} else {
			h.AfterFunc(tick, func() { h.fetch(partition, read) })
		}
	})
}

func (h *homes) Read(partition int32, offsets []int64, visit func(*kgo.Record), done func(error)) {
	h.fetch(partition, func(l *log) {
		for _, offset := range offsets {
			if raw := l.at(offset); raw != nil {
				visit(raw)
			}
		}
		done(nil)
	})
}

func (h *homes) Check(bid wait.BidCheck, done func(wait.Standing)) {
	h.fetch(bid.Partition, func(l *log) {
		if h.bids[bid.Partition] == nil {
			h.bids[bid.Partition] = new(wait.Bids)
		}
		bids := h.bids[bid.Partition]
		from, end := bids.Needs([]wait.BidCheck{bid})
		for _, raw := range l.from(from) {
			if raw.Offset < end {
				bids.Apply(raw)
			}
		}
		done(bids.Standing(bid))
	})
}
