package claim

import (
	"time"

	"github.com/shareq-go/shareq/internal/gate"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

// writeSequel calls then, under the claim's lock, once the next link of an ended job's chain is
// written, or else its batch has been told. It comes after the status, which the link or the
// callback may read.
func (w *write) writeSequel(then func()) {
	written := func(err error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if err != nil {
			w.retry(err)
			return
		}
		then()
	}
	switch store, batch := w.m.cfg.Store, w.Job.Batch; {
	case !w.m.cfg.Policy.Timers: // the job is a dead letter for that
		then()
	case w.pending.Action == policy.Accept && w.Job.Chained:
		store.Requeue(w.Job.NextLink(time.Now()), written)
	case batch.IsMember() && (w.pending.Action != policy.Skip || w.Facts.Verdict != wire.VerdictResent):
		store.EndMember(gate.MemberEnd{Batch: batch.ID, Index: batch.Index, Outcome: outcomeOf(w.pending.Action), At: time.Now()}, written)
	default:
		then()
	}
}

func outcomeOf(end policy.Action) gate.Outcome {
	switch end {
	case policy.Accept:
		return gate.Succeeded
	case policy.Cancel:
		return gate.Cancelled
	case policy.Skip:
		return gate.Skipped
	}
	return gate.Dead
}
