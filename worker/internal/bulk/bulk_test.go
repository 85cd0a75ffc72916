package bulk

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/runctx"
	"github.com/shareq-go/shareq/worker/internal/pool"
)

// member is both a job and what its handler is given.
type member struct {
	id          string
	deadline    time.Time
	interrupted bool
	cancelled   bool
	results     []error
}

func (m *member) IdempotencyKey() string              { return m.id }
func (m *member) Deadline() time.Time                 { return m.deadline }
func (m *member) Gathered(int)                        {}
func (m *member) Withdraw() bool                      { return m.interrupted }
func (m *member) LeaveOut(time.Time) bool             { return m.cancelled }
func (m *member) Lead()                               {}
func (m *member) Finish(err error, _ *sync.WaitGroup) { m.results = append(m.results, err) }
func (m *member) AwaitExit()                          {}

// rig has a handler for three jobs that waits a minute for them, and no slot until the test gives one.
type rig struct {
	*Gatherer
	t         *testing.T
	bulk      runctx.Bulk
	submitted chan func() pool.Result
	called    []string
}

func withRig(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	bubble.Test(t, func(t *testing.T) {
		r := &rig{t: t, submitted: make(chan func() pool.Result, 10)}
		r.bulk = runctx.Bulk{Size: 3, Wait: time.Minute, Call: func(_ context.Context, jobs []runctx.TypedJob, _ func(error) error) (errs []error) {
			for _, job := range jobs {
				r.called, errs = append(r.called, job.IdempotencyKey()), append(errs, errors.New(job.IdempotencyKey()))
			}
			return errs
		}}
		r.Gatherer = New(Config{
			Submit: func(call func() pool.Result) { r.submitted <- call }, Called: func(string, int) {}, Log: slog.New(slog.DiscardHandler),
		})
		test(t, r)
	})
}

func (r *rig) add(members ...*member) (last *Group) {
	for _, m := range members {
		_, last = r.Add(&r.bulk, Entry{Member: m, Context: r.t.Context(), Job: m})
	}
	return last
}

func (r *rig) wantCall(after time.Duration, ids ...string) {
	r.t.Helper()
	began := time.Now()
	r.called = nil
	if (<-r.submitted)(); !slices.Equal(r.called, ids) || time.Since(began) != after {
		r.t.Errorf("the call had %v after %v, want %v after %v", r.called, time.Since(began), ids, after)
	}
}

func TestAFullGroupIsCalledAtOnceAndTheRestAfterItsWait(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		members := []*member{{id: "a"}, {id: "b"}, {id: "c"}, {id: "d"}}
		r.add(members...)
		r.wantCall(0, "a", "b", "c")
		r.wantCall(time.Minute, "d")
		for _, m := range members {
			if len(m.results) != 1 || m.results[0].Error() != m.id {
				t.Errorf("job %s got %v", m.id, m.results)
			}
		}
	})
}

func TestADeadlineOrADrainEndsTheWait(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.add(&member{id: "a"}, &member{id: "b", deadline: time.Now().Add(10 * time.Second)})
		r.wantCall(10*time.Second-deadlineMargin, "a", "b")
		r.add(&member{id: "c"})
		r.Drain()
		r.wantCall(0, "c")
		r.add(&member{id: "d"})
		r.wantCall(0, "d")
	})
}

func TestAJobLeavesItsGroupOnlyBeforeTheCall(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.bulk.Size = 10
		stays, leaves, interrupted := &member{id: "stays"}, &member{id: "leaves"}, &member{id: "interrupted"}
		g := r.add(leaves, interrupted, &member{id: "cancelled", cancelled: true}, stays)
		interrupted.interrupted = true
		r.NoteInterruption()
		if synctest.Wait(); !r.Leave(g, leaves) {
			t.Error("a job cannot leave a group that waits")
		}
		if r.wantCall(time.Minute, "stays"); r.Leave(g, stays) {
			t.Error("a job has left a group that was called")
		}
	})
}

func TestEveryJobFailsIfTheHandlerDoesNotReturn(t *testing.T) {
	for name, end := range map[string]func(){"panic": func() { panic("oops") }, "Goexit": runtime.Goexit} {
		withRig(t, func(t *testing.T, r *rig) {
			r.bulk.Call = func(context.Context, []runctx.TypedJob, func(error) error) []error {
				end()
				return nil
			}
			members := []*member{{id: "a"}, {id: "b"}, {id: "c"}}
			g := r.add(members...)
			go (<-r.submitted)()
			<-g.Done()
			for _, m := range members {
				if len(m.results) != 1 || m.results[0] == nil {
					t.Errorf("%s: job %s got %v", name, m.id, m.results)
				}
			}
		})
	}
}
