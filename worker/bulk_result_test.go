package worker_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

// withAndWithoutMiddleware runs a test on both of the paths that a bulk handler's jobs can take.
func withAndWithoutMiddleware(t *testing.T, test func(*testing.T, *rig, ...shareq.Middleware)) {
	t.Parallel()
	for name, middleware := range map[string][]shareq.Middleware{"direct": nil, "with middleware": {countEntries(new(atomic.Int64))}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t, 1), middleware...)
		})
	}
}

func TestEachErrorGoesToItsJobAfterTheHandlerHasSortedThem(t *testing.T) {
	withAndWithoutMiddleware(t, func(t *testing.T, r *rig, middleware ...shareq.Middleware) {
		r.cfg.Concurrency = 1 // so that they gather in the order of their numbers
		ids := r.add("row", 4)
		var c calls
		r.start(c.mux(shareq.Bulk{Size: 4, Wait: time.Hour}, func(_ context.Context, jobs []stepJob) error {
			slices.SortFunc(jobs, func(a, b stepJob) int { return b.Args.N - a.Args.N })
			errs := make(shareq.JobErrors, len(jobs))
			for i, job := range jobs {
				if job.Args.N == 0 {
					errs[i] = shareq.Permanent(errors.New("a bad row"))
				}
			}
			return errs
		}, middleware...))
		r.drain()
		c.want(t, ids, 1)
		if l := r.onlyLetter(shareq.ReasonPermanent); l.ID != ids[0] {
			t.Errorf("job %s is the letter, and %s failed", l.ID, ids[0])
		}
	})
}

func TestNilJobErrorsMeanThatAllHaveSucceeded(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.Retry.MaxAttempts = 3
		ids := r.add("row", 4)
		insert := func([]stepJob) []error { return nil }
		var c calls
		r.start(c.mux(shareq.Bulk{Size: 4, Wait: time.Second}, func(_ context.Context, jobs []stepJob) error {
			return shareq.JobErrors(insert(jobs))
		}))
		r.drain()
		c.want(t, ids, 1)
		r.noLetters()
	})
}

func TestAGatheringJobStartsBeforeItsDeadline(t *testing.T) {
	withAndWithoutMiddleware(t, func(t *testing.T, r *rig, middleware ...shareq.Middleware) {
		started := make(chan time.Time, 1)
		var c calls
		r.start(c.mux(shareq.Bulk{Size: 100, Wait: 30 * time.Second}, func(context.Context, []stepJob) error {
			started <- time.Now()
			return nil
		}, middleware...)).awaitReady()
		deadline := time.Now().Add(8 * time.Second)
		r.add("row", 1, shareq.Deadline(deadline))
		if at := kafkatest.Receive(t, "the call", started); at.After(deadline) {
			t.Errorf("the call began %v after the deadline", at.Sub(deadline))
		}
	})
}

func TestAJobWhoseCallFindsNoSlotUntilItsDeadlineExpires(t *testing.T) {
	inBothModes(t, withRig, 1, func(t *testing.T, r *rig) {
		r.cfg.Concurrency = 1
		var c calls
		mux := c.mux(shareq.Bulk{Size: 100, Wait: 30 * time.Second}, succeedAll)
		hog := shareq.NewTask[time.Time]("hog")
		hog.Handle(mux, func(_ context.Context, job shareq.Job[time.Time]) error {
			time.Sleep(time.Until(job.Args))
			return nil
		})
		r.start(mux).awaitReady()
		deadline := time.Now().Add(6 * time.Second)
		late, patient := r.add("row", 1, shareq.Deadline(deadline)), r.add("row", 1)
		_, err := hog.Enqueue(t.Context(), r.queue, deadline)
		kafkatest.Must(t, err)
		r.drain()
		c.want(t, late)
		c.want(t, patient, 1)
		if l := r.onlyLetter(shareq.ReasonExpired); l.ID != late[0] || l.Attempt != 0 {
			t.Errorf("the letter is %+v", l)
		}
	})
}
