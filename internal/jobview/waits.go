package jobview

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
	"github.com/shareq-go/shareq/internal/wire"
)

// timers lists the soonest due first, and paused ones last.
func (s *search) timers(ctx context.Context) Indexed {
	now, hasPauses := time.Now().UnixMicro(), s.orders.Counts().Pauses > 0
	states := s.filter.States
	mayBelong := func(t *wait.Indexed) bool {
		switch {
		case t.Urgent:
			return true
		case t.Cancelled:
			return states.Allows(status.Cancelled)
		case t.Paused:
			return states.Allows(status.Paused)
		case t.Resumed || t.Due <= now:
			return states.Allows(status.Queued) || (hasPauses && states[status.Paused])
		case t.HasFailed:
			return states.Allows(status.Retrying)
		}
		return states.Allows(status.Scheduled)
	}
	return Indexed{
		Candidates: func(visit func(Key)) error {
			return s.eachWait(ctx, s.queue.Waits.Timers, func(partition int32, t *wait.Indexed) {
				if mayBelong(t) {
					visit(Key{Micros: t.Due, Name: s.queue.Names.Timers, Partition: partition, Offset: t.Ref.Offset()})
				}
			})
		},
		Parse: func(raw *kgo.Record, _ Key) (*Job, error) { return s.sift(ofTimerRecord(raw)), nil },
	}
}

// holdersFirst is the time of every holder's key. A waiter's is its offset, since memory has no time of it.
const holdersFirst = -1

// mayBeAtHome reports whether a job with steps can turn out to be in one of the filter's states.
func (s *search) mayBeAtHome(e *wait.Indexed) bool {
	states := s.filter.States
	switch {
	case e.Home == wait.HomeAway, s.filter.namesGate():
		return false
	case e.Urgent, states[status.Cancelled] && s.orders.Cancels():
		return true
	case e.Home == wait.HomeLeased:
		return states.Allows(status.Running)
	case e.Home == wait.HomeDue:
		return states.Allows(status.Queued, status.Paused)
	case e.Home == wait.HomeSuspended:
		return states.Allows(status.Waiting)
	case e.HasFailed:
		return states.Allows(status.Retrying)
	}
	return states.Allows(status.Scheduled)
}

// gates lists the waiters of each gate and the jobs with steps as they came. If the filter names a gate, its holders come before those.
func (s *search) gates(ctx context.Context) Indexed {
	f := s.filter
	now, due := time.Now().UnixMicro(), map[Key]bool{} // the jobs with steps that are due by more than their own records
	isKeyWhole := len(f.Key) < rule.MaxKeyBytes        // a record has no more of a key, and a gate's id is of all of it
	mayBeCancelled := f.States[status.Cancelled] && s.orders.Cancels()
	wantsWaiters := f.States.Allows(status.Waiting) || mayBeCancelled
	mayBelong := func(e *wait.Indexed) bool {
		switch {
		case e.Home != 0:
			return s.mayBeAtHome(e)
		case f.Rule != "" && f.Rule != e.Rule.Name, f.Key != "" && isKeyWhole && !e.HasKey(f.Key):
			return false
		case e.Holding:
			return f.namesGate()
		case e.Rule.Type == rule.Turn:
			return mayBeCancelled || f.States.Allows(status.Queued, status.Paused)
		}
		return wantsWaiters || (e.Rule.Type == rule.Debounce && f.States.Allows(status.Scheduled, status.Retrying))
	}
	return Indexed{
		Candidates: func(visit func(Key)) error {
			return s.eachWait(ctx, s.queue.Waits.Gates, func(partition int32, e *wait.Indexed) {
				key := Key{Micros: e.Ref.Offset(), Name: s.queue.Names.Gates, Partition: partition, Offset: e.Ref.Offset()}
				if e.Holding {
					key.Micros = holdersFirst
				}
				if !mayBelong(e) {
					return
				}
				if e.Home == wait.HomeDue && e.Due > now {
					due[key] = true
				}
				visit(key)
			})
		},
		Parse: func(raw *kgo.Record, key Key) (*Job, error) {
			if state := wait.HomeStateOf(raw, time.Now()); state != 0 {
				if due[key] {
					state = wait.HomeDue
				}
				return s.sift(ofHome(raw, state)), nil
			}
			return s.sift(ofEntry(raw, key.Micros == holdersFirst)), nil
		},
	}
}

// waitIndex is [observe.Waits.Timers] or [observe.Waits.Gates].
type waitIndex func(context.Context, func(*waitlog.Reader) error) error

// eachWait visits those that the filter's ids and kinds do not rule out.
func (s *search) eachWait(ctx context.Context, in waitIndex, visit func(partition int32, w *wait.Indexed)) error {
	var ids wire.IDSet
	for id := range s.filter.IDs {
		ids.Add(id)
	}
	kinds := slices.Collect(maps.Keys(s.filter.Kinds))
	return in(ctx, func(index *waitlog.Reader) error {
		return index.List(ctx, kinds, func(partition int32, w *wait.Indexed) {
			if s.filter.IDs == nil || ids.MayHave(w.Tag) {
				visit(partition, w)
			}
		})
	})
}

func (v *View) findWaits(ctx context.Context, ids []string, visit func(*Job)) error {
	err := v.queue.Waits.Timers(ctx, func(index *waitlog.Reader) error {
		return index.Find(ctx, ids, func(found waitlog.Found) {
			if job := ofTimerRecord(found.Record); job != nil {
				visit(job)
			}
		})
	})
	if err != nil {
		return err
	}
	return v.queue.Waits.Gates(ctx, func(index *waitlog.Reader) error {
		return index.Find(ctx, ids, func(found waitlog.Found) {
			if found.Home == 0 {
				visit(ofEntry(found.Record, found.Holding))
				return
			}
			job := ofHome(found.Record, found.Home)
			if found.Journal != nil {
				job.Steps = found.Journal.Brief()
			}
			visit(job)
		})
	})
}

// StoredJob is a job with the timer that it is in.
type StoredJob struct {
	*Job
	Timer wait.StoredTimer
}

// EachTimer yields the timers that pass a filter, in no order. It keeps no index, but reads their topic twice. An error is the last.
func (v *View) EachTimer(ctx context.Context, filter *Filter) iter.Seq2[StoredJob, error] {
	return func(yield func(StoredJob, error) bool) {
		orders, err := v.queue.Orders.ReadIfAny(ctx)
		if err != nil {
			yield(StoredJob{}, err)
			return
		}
		for timer, err := range waitlog.Timers(ctx, v.queue.Client, v.queue.Names.Timers) {
			if err != nil {
				yield(StoredJob{}, err)
				return
			}
			job := ofTimer(timer)
			job.applyOrders(orders)
			if filter.Matches(job) && !yield(StoredJob{Job: job, Timer: timer}, nil) {
				return
			}
		}
	}
}
