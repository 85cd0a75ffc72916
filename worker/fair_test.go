package worker_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

// turnstile is a handler whose jobs end one at a time, at the test's word.
type turnstile struct {
	started chan string // tenants
	finish  chan struct{}
}

func newTurnstile() *turnstile {
	return &turnstile{started: make(chan string, 1000), finish: make(chan struct{})}
}

func (s *turnstile) handle(ctx context.Context, job stepJob) error {
	if job.Args.Do == "fail" && job.Attempt == 1 {
		return errors.New("the first attempt fails")
	}
	s.started <- job.Tenant()
	return block(ctx, s.finish)
}

// next ends so many jobs, and returns the tenants of those that start in their place.
func (s *turnstile) next(t *testing.T, jobs int) (tenants []string) {
	t.Helper()
	for range jobs {
		s.finish <- struct{}{}
		tenants = append(tenants, kafkatest.Receive(t, "a job to start", s.started))
	}
	return tenants
}

func awaitTenants(t *testing.T, in *inspect.Inspector, jobs int) (tenants []inspect.Tenant) {
	t.Helper()
	defer func() {
		if t.Failed() {
			stats, err := in.Stats(context.WithoutCancel(t.Context()))
			t.Logf("the tenants are %+v, and the figures %+v: %v", tenants, stats, err)
		}
	}()
	kafkatest.Eventually(t, "the jobs are at their gates", func() bool {
		tenants, _ = in.Tenants(t.Context(), 0)
		atGates := 0
		for _, tenant := range tenants {
			atGates += tenant.Holding + tenant.Waiting
		}
		return atGates == jobs
	})
	return tenants
}

// mostAhead is more jobs than a fair queue sends beyond the slots within a test's time.
const mostAhead = 20

func TestAFullWorkerTakesAFairQueuesBacklogToItsGatesAndOthersPassIt(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		r.fair, r.cfg.Concurrency = true, 1
		s, in := newTurnstile(), r.inspector()
		r.add("block", 300, shareq.Tenant("large"))
		w := r.start(stepMux(s.handle))
		kafkatest.Receive(t, "a job to start", s.started)
		awaitTenants(t, in, 300)
		small := r.add("fail", 1, shareq.Tenant("small"))
		tenants := awaitTenants(t, in, 301)
		if large := tenants[0]; large.Name != "large" || large.Holding > mostAhead || large.WaitingSince.IsZero() || large.Weight != 1 {
			t.Errorf("the tenants are %+v", tenants)
		}
		queued, _, err := in.Jobs(t.Context(), inspect.Filter{States: []inspect.JobState{inspect.JobQueued}, Tenants: []string{"small"}}, inspect.Page{})
		if err != nil || len(queued) != 1 || queued[0].ID != small[0] {
			t.Errorf("the small tenant's queued jobs are %+v: %v", queued, err)
		}
		awaitStats(t, in, "the backlog counts as due", func(s inspect.Stats) bool {
			return s.AwaitingTurn > 300-mostAhead && s.DueAtGates == s.AwaitingTurn && s.OldestAge > 0
		})

		for turns := 0; s.next(t, 1)[0] != "small"; turns++ { // its retry takes a turn too
			if time.Sleep(20 * time.Millisecond); turns > 3*mostAhead {
				t.Fatal("the small tenant's job waits for the large one's backlog")
			}
		}
		close(s.finish)
		r.drain()
		r.noLetters()
		if strings.Contains(w.log.String(), "priority") {
			t.Errorf("the worker has logged %s", w.log)
		}
	})
}

func TestAnUrgentJobPassesItsOwnTenantsBacklogAndALimitsLine(t *testing.T) {
	for name, opts := range map[string][]shareq.TaskOption{"no limit": nil, "a limit": {oneAtOnce}} {
		t.Run(name, func(t *testing.T) {
			withRig(t, 1, func(t *testing.T, r *rig) {
				r.fair, r.cfg.Concurrency = true, 1
				s, in := newTurnstile(), r.inspector()
				r.add("block", 100)
				r.start(ruledMux(s.handle, opts...))
				kafkatest.Receive(t, "a job to start", s.started)
				awaitStats(t, in, "the jobs are at their gates", func(s inspect.Stats) bool { return s.Backlog == 0 })
				r.add("block", 30, shareq.Tenant("idle"), shareq.Priority(-1))
				r.add("block", 1, shareq.Tenant("urgent"), shareq.Priority(1))
				awaitStats(t, in, "the jobs are at their gates", func(s inspect.Stats) bool { return s.Backlog == 0 })
				if first := s.next(t, mostAhead); !slices.Contains(first, "urgent") || slices.Contains(first, "idle") {
					t.Errorf("the jobs of %q came first", first)
				}
				close(s.finish)
				r.drain()
			})
		})
	}
}

func TestAQueueIsMadeFairAndBackInARollingDeploy(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		r.cfg.Concurrency = 2
		var seen journal
		var resume atomic.Pointer[chan struct{}]
		mux := stepMux(func(ctx context.Context, job stepJob) error {
			if gate := resume.Load(); gate != nil {
				<-*gate
			}
			time.Sleep(20 * time.Millisecond)
			return seen.succeed(ctx, job)
		})
		var ids []string
		// No job runs while the line is awaited, or a slow broker could answer only after it has gone.
		awaitLine := func(in *inspect.Inspector) {
			gate := make(chan struct{})
			resume.Store(&gate)
			defer close(gate)
			kafkatest.Eventually(t, "jobs await their turn", func() bool {
				ids = append(ids, r.add("succeed", 50)...) // since the worker that is not fair may have fetched all so far
				s, err := in.Stats(t.Context())
				return err == nil && s.AwaitingTurn > 0
			})
		}
		last := r.start(mux)
		for _, fair := range []bool{true, false} {
			ids = append(ids, r.add("succeed", 200, shareq.Tenant("acme"), shareq.Priority(1))...)
			if r.fair = fair; fair { // or the next worker could take them all
				kafkatest.Eventually(t, "the first worker has warned", func() bool { return strings.Contains(last.log.String(), "a job has a priority") })
			}
			next := r.start(mux)
			next.awaitReady()
			if fair {
				awaitLine(r.inspector())
			}
			last.stop()
			if warnings := strings.Count(last.log.String(), "a job has a priority"); (warnings == 1) != fair {
				t.Errorf("the worker has warned %d times of a priority", warnings)
			}
			last = next
		}
		r.drain()
		seen.want(t, ids, 1)
	})
}

func TestOthersTakeTheSlotsThatATenantMayNotUse(t *testing.T) {
	const slots = 6
	for name, c := range map[string]struct {
		do        string
		heldSlots int
	}{"capped": {do: "block", heldSlots: 1}, "throttled": {do: "throttle"}} {
		t.Run(name, func(t *testing.T) {
			withRig(t, 1, func(t *testing.T, r *rig) {
				r.fair, r.cfg.Concurrency, r.cfg.ShutdownTimeout = true, slots, time.Millisecond
				var running overlap
				in := r.inspector()
				r.addKeyed("held", c.do, 20, shareq.Tenant("held"))
				r.start(ruledMux(func(ctx context.Context, job stepJob) error {
					defer running.enter(job.Tenant())()
					if job.Args.Do == "throttle" {
						return shareq.Throttle("key", time.Hour)
					}
					return block(ctx, nil)
				}, oneAtOnce))
				running.awaitRunning(t, "held", 1)
				kafkatest.Must(t, in.SetWeight(t.Context(), "held", 100))
				kafkatest.Must(t, in.SetLimit(t.Context(), "key", "free", 100))
				r.addKeyed("free", "block", 20, shareq.Tenant("free"))
				running.awaitRunning(t, "free", slots-c.heldSlots)
				running.wantMost(t, "held", 1)
			})
		})
	}
}
