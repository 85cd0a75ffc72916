package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	// dueMargin is how close to its time a timer is left alone, since a worker
	// whose clock is ahead may be firing it.
	dueMargin = 2 * time.Second

	timerWrites = 256 // under way at once
)

// TimerState says what a timer is for.
type TimerState string

// The states of a timer. Only a waiting one can be cancelled or run now.
const (
	TimerWaiting TimerState = "waiting" // a delay, a backoff or a snooze
	TimerDue     TimerState = "due"     // past its time, and waits for a worker to be free
	TimerRunning TimerState = "running" // the lease of a long job, which comes back if its worker dies
	TimerPaused  TimerState = "paused"  // waits for the end of a pause, and has no Due
	TimerDead    TimerState = "dead"    // a dead letter whose topic could not be written

	timerCancelled TimerState = "cancelled" // waits only for a worker to count it, and is in no listing
)

// Timer is a job in the timers topic. Its Attempt is the number of attempts that
// were spent. A delayed job becomes one soon after a worker has fetched it.
type Timer struct {
	shareq.Message
	State TimerState
	Due   time.Time
	Error string // of the last failure, if any

	LastCheckpoint json.RawMessage // nil if its handler has stored none
}

// Timers yields the timers that pass the filter, in no order. An error is the last.
func (in *Inspector) Timers(ctx context.Context, filter Filter) iter.Seq2[Timer, error] {
	return func(yield func(Timer, error) bool) {
		err := in.checkTimers(ctx, filter, kmsg.ACLOperationRead)
		if err == nil {
			err = in.eachTimer(ctx, filter, func(t Timer, _ wait.StoredTimer, _ wire.Copy) bool { return yield(t, nil) })
		}
		if err != nil {
			yield(Timer{}, err)
		}
	}
}

// CancelTimers ends the waiting jobs that pass the filter, as cancelled. They never run and
// leave no dead letter. A timer in another state, or about to be due, is skipped.
// [Inspector.Cancel] also reaches the jobs that are anywhere else.
func (in *Inspector) CancelTimers(ctx context.Context, filter Filter, opts ChangeOptions) (ChangeResult, error) {
	gates, err := waitlog.NewWriter(in.connection, in.names.Gates)
	if err != nil {
		return ChangeResult{}, err
	}
	defer gates.Close()
	return in.changeTimers(ctx, filter, opts, changeable, func(ctx context.Context, w *waitlog.Writer, entry wait.StoredTimer, job wire.Copy) error {
		if _, err := wire.ParseCopy(entry.Record); err != nil { // a later release's, whose headers this one must not rewrite
			return w.Write(ctx, plan.Raw{Partition: entry.Partition, Record: &kgo.Record{Key: []byte(entry.Key)}})
		}
		// A worker ends the job, and so counts it, writes its status and tells its batch.
		job.Due, job.Verdict = time.Time{}, wire.VerdictCancelled
		entry.Due, entry.Record = time.Now(), job.Record(in.names.Retry)
		if err := w.Write(ctx, wait.Change(entry)); err != nil {
			return err
		}
		// That may be later. A job that is enqueued from now on must not be skipped for this one.
		for _, permit := range job.Permits {
			if permit.Rule.Type != rule.Unique {
				continue
			}
			if err := gates.Write(ctx, wait.Return{Permit: permit, Job: &job}); err != nil {
				return admin.MissingACL(err, "Write", "topic", in.names.Gates)
			}
		}
		return nil
	})
}

// RunTimersNow makes the waiting jobs that pass the filter due now, with the
// attempts that they have left. It skips what [Inspector.CancelTimers] does, and
// jobs that a later release has stored in a format of its own.
func (in *Inspector) RunTimersNow(ctx context.Context, filter Filter, opts ChangeOptions) (ChangeResult, error) {
	// A copy has its due time in a header too, which only its own release can change.
	rewritable := func(t Timer, entry wait.StoredTimer) bool {
		_, err := wire.ParseCopy(entry.Record)
		return err == nil && changeable(t, entry)
	}
	return in.changeTimers(ctx, filter, opts, rewritable, func(ctx context.Context, w *waitlog.Writer, entry wait.StoredTimer, job wire.Copy) error {
		// Replacing the timer is one write, so an interruption neither loses nor doubles the job.
		job.Due = time.Time{}
		entry.Due, entry.Record = time.Now(), job.Record(in.names.Retry)
		return w.Write(ctx, wait.Change(entry))
	})
}

func (in *Inspector) checkTimers(ctx context.Context, filter Filter, needed ...kmsg.ACLOperation) error {
	switch {
	case in.cfg.DisableTimers:
		return errors.New("timers are disabled for this queue")
	case len(filter.Reasons) > 0 || len(filter.Causes) > 0 || filter.LetterState != LetterPending:
		return errors.New("timers cannot be filtered by a dead letter's reason or state")
	}
	if err := admin.CheckCluster(ctx, in.client); err != nil {
		return err
	}
	_, err := admin.CheckTopic(ctx, in.client, in.names.Timers, needed...)
	return err
}

// readTimers calls read, which may use the timers' index.
func (in *Inspector) readTimers(ctx context.Context, read func() error) error {
	return readInTurn(ctx, in.timerTurn, read)
}

func (in *Inspector) eachTimer(ctx context.Context, filter Filter, visit func(Timer, wait.StoredTimer, wire.Copy) (more bool)) error {
	for entry, err := range waitlog.Timers(ctx, in.client, in.names.Timers) {
		if err != nil {
			return err
		}
		if t, job := in.parseTimer(entry); t.State != timerCancelled && filter.matchesTimer(&t, entry.Lease) && !visit(t, entry, job) {
			break
		}
	}
	return nil
}

func (in *Inspector) parseTimer(entry wait.StoredTimer) (Timer, wire.Copy) {
	job, err := wire.ParseCopy(entry.Record)
	t := Timer{Message: in.message(job.Job), State: TimerWaiting, Due: entry.Due, Error: job.Error, LastCheckpoint: checkpointOf(job.Job)}
	t.Attempt = job.Attempts
	malformed := err != nil && !errors.Is(err, wire.ErrNewerVersion)
	switch {
	case job.Verdict == wire.VerdictCancelled:
		t.State = timerCancelled
	case job.Verdict != "" || malformed: // a malformed copy becomes a dead letter when it fires
		t.State = TimerDead
	case entry.IsPaused():
		t.State, t.Due = TimerPaused, time.Time{}
	case !entry.Due.After(time.Now()):
		t.State = TimerDue
	case entry.Lease:
		t.State = TimerRunning
	}
	return t, job
}

// checkpointOf leaves out one that is damaged, so that a listing stays JSON.
func checkpointOf(job wire.Job) json.RawMessage {
	if data := []byte(job.Checkpoint); json.Valid(data) {
		return data
	}
	return nil
}

type timerChange func(context.Context, *waitlog.Writer, wait.StoredTimer, wire.Copy) error

func changeable(t Timer, _ wait.StoredTimer) bool {
	return t.State == TimerWaiting && time.Until(t.Due) > dueMargin
}

func (in *Inspector) changeTimers(ctx context.Context, filter Filter, opts ChangeOptions, may func(Timer, wait.StoredTimer) bool, change timerChange) (ChangeResult, error) {
	if err := filter.checkForChange(); err != nil {
		return ChangeResult{}, err
	}
	var result ChangeResult
	needed := []kmsg.ACLOperation{kmsg.ACLOperationRead}
	if !opts.DryRun {
		needed = append(needed, kmsg.ACLOperationWrite)
	}
	if err := in.checkTimers(ctx, filter, needed...); err != nil {
		return result, err
	}
	var selection Selection
	counted := offsetSet{}
	err := in.eachTimer(ctx, filter, func(t Timer, entry wait.StoredTimer, _ wire.Copy) bool {
		result.Matched++
		if may(t, entry) {
			counted.add(entry.Partition, entry.Offset)
			selection.add(t.Kind, t.Due)
		} else {
			result.Skipped++
		}
		return true
	})
	if err != nil {
		return result, err
	}
	if proceed, err := opts.begin(result, selection); !proceed {
		return result, err
	}

	// A change writes from what it has read, so beside another it could bring back a timer that has fired or was cancelled.
	if err := in.timerChangeTurn.Acquire(ctx, 1); err != nil {
		return result, err
	}
	defer in.timerChangeTurn.Release(1)
	writer, err := waitlog.NewWriter(in.connection, in.names.Timers)
	if err != nil {
		return result, err
	}
	defer writer.Close()
	var mu sync.Mutex
	writes, writing := errgroup.WithContext(ctx)
	writes.SetLimit(timerWrites)
	scanErr := in.eachTimer(writing, filter, func(t Timer, entry wait.StoredTimer, job wire.Copy) bool {
		if counted.has(entry.Partition, entry.Offset) && may(t, entry) {
			writes.Go(func() error {
				// A write under way is waited for, so that the count is true after an interruption.
				ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
				defer cancel()
				if err := change(ctx, writer, entry, job); err != nil || time.Now().After(t.Due) {
					return err // none, if the timer came due first and so may have fired
				}
				mu.Lock()
				defer mu.Unlock()
				result.Done++
				opts.report(result)
				return nil
			})
		}
		return writing.Err() == nil
	})
	if err := cmp.Or(writes.Wait(), scanErr, ctx.Err()); err != nil {
		return result, err
	}
	result.Skipped = result.Matched - result.Done
	return result, nil
}
