package worker_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestALimitThatIsSetAppliesToWaitingJobsAndOutlastsTheWorkers(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		ctx, in := inspect.WithUser(t.Context(), "ada"), r.inspector()
		var first, second overlap
		holding := func(running *overlap) *shareq.Mux {
			return ruledMux(func(ctx context.Context, job stepJob) error {
				defer running.enter(job.Args.Key)()
				return block(ctx, nil)
			}, oneAtOnce, shareq.WithRate[step]("all", nil, 1000, time.Second))
		}
		r.cfg.ShutdownTimeout = time.Millisecond
		r.addKeyed("acme", "block", 10)
		w := r.start(holding(&first))
		awaitWaiting(t, in, 9)
		kafkatest.Must(t, in.SetLimit(ctx, " key ", "acme", 3))
		first.awaitRunning(t, "acme", 3)
		w.stop()

		if err := in.SetLimit(ctx, "kye", "acme", 5); !errors.Is(err, inspect.ErrUnknownLimit) {
			t.Errorf("a mistyped name gave %v", err)
		}
		for what, err := range map[string]error{
			"no key function": in.SetLimit(ctx, "all", "acme", 5), "less than 1": in.SetLimit(ctx, "key", "acme", 0), `["all" "key"]`: in.ClearLimit(ctx, "kye", ""),
		} {
			mustContain(t, errors.Join(err, errors.New("")).Error(), what)
		}
		kafkatest.Must(t, in.SetLimit(ctx, "key", "acme", 5))
		kafkatest.Must(t, in.SetLimit(ctx, "key", "other", 5))
		kafkatest.Must(t, in.ClearLimit(ctx, "key", "other"))
		r.addKeyed("other", "block", 2)
		r.start(holding(&second))
		second.awaitRunning(t, "acme", 5)
		second.awaitRunning(t, "other", 1)
		awaitWaiting(t, in, 5+1)
		second.wantMost(t, "acme", 5)

		limits, err := in.Limits(ctx)
		if err != nil || len(limits) != 1 || limits[0] != (inspect.Limit{Type: "concurrency", Rule: "key", Key: "acme", Limit: 5, SetBy: "ada", SetAt: limits[0].SetAt}) {
			t.Errorf("the limits are %+v: %v", limits, err)
		}
		if gates, err := in.Gates(ctx, 1); err != nil || gates[0].Limit != 5 || !gates[0].IsOverridden {
			t.Errorf("the busiest gate is %+v: %v", gates, err)
		}
	})
}

func TestCostsCountAgainstARateAndABadOneIsALetter(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		const period = time.Second
		var running overlap
		_, err := stepTask.EnqueueMany(t.Context(), r.queue, []step{{N: 6}, {N: 6}, {N: 11}, {N: -1}, {N: 6}})
		kafkatest.Must(t, err)
		r.start(ruledMux(func(context.Context, stepJob) error {
			running.enter("")()
			return nil
		}, shareq.WithRate[step]("tokens", nil, 10, period), shareq.WithCost("tokens", func(s step) int { return s.N })))
		r.drain()
		running.wantRate(t, 1, period)
		letters := r.letters()
		if len(letters) != 2 || len(running.starts) != 3 || letters[0].Reason != shareq.ReasonBadCost || letters[1].Reason != shareq.ReasonBadCost {
			t.Fatalf("%d jobs ran, and the letters are %+v", len(running.starts), letters)
		}
		mustContain(t, letters[0].Error+letters[1].Error, "is -1", "costs 11")
	})
}

func TestAThrottleClosesOneKeysGateAndCostsNoAttempt(t *testing.T) {
	const retryAfter = 10 * time.Second
	for name, limit := range map[string]shareq.TaskOption{"concurrency": oneAtOnce, "rate": shareq.WithRate("key", keyOf, 100, time.Second)} {
		t.Run(name, func(t *testing.T) {
			withRig(t, 1, func(t *testing.T, r *rig) {
				var seen journal
				in, throttledAt, starts := r.inspector(), make(chan time.Time, 1), make(chan stepJob, 10)
				ids := r.addKeyed("acme", "throttle", 1)
				r.start(ruledMux(func(_ context.Context, job stepJob) error {
					if seen.note(job) == 1 && job.Args.Do == "throttle" {
						time.Sleep(200 * time.Millisecond) // so that its rate's permit is back
						throttledAt <- time.Now()
						return shareq.Throttle("key", retryAfter)
					}
					starts <- job
					return nil
				}, limit))
				opens := kafkatest.Receive(t, "the throttle", throttledAt).Add(retryAfter)
				awaitStats(t, in, "the job waits", func(s inspect.Stats) bool { return s.WaitingTimers == 1 })
				r.addKeyed("acme", "succeed", 1)
				r.addKeyed("other", "succeed", 1)
				for _, key := range []string{"other", "acme", "acme"} {
					if job := kafkatest.Receive(t, "a start", starts); job.Args.Key != key || (key == "acme" && time.Now().Before(opens)) {
						t.Errorf("a job of %q started %v before the gate was to open", job.Args.Key, time.Until(opens))
					}
				}
				seen.want(t, ids, 1, 1)
			})
		})
	}
}

func TestAThrottleOfALimitThatTheTaskLacksFailsItsAttempt(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.Retry.MaxAttempts = 2
		r.add("throttle", 1)
		r.start(ruledMux(func(context.Context, stepJob) error { return shareq.Throttle("kye", time.Millisecond) }, oneAtOnce))
		r.drain()
		mustContain(t, r.onlyLetter(shareq.ReasonExhausted).Error, `no concurrency limit or rate named "kye"`)
	})
}

func TestAThrottleHoldsBackTheJobsThatHavePassedItsGate(t *testing.T) {
	const slots, jobs, retryAfter = 2, 60, 4 * time.Second
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.fair, r.cfg.Concurrency = true, slots
		var refused atomic.Int64
		var seen journal
		in, allHavePassed := r.inspector(), make(chan struct{})
		opens := sync.OnceValue(func() time.Time { return time.Now().Add(retryAfter) })
		ids := r.addKeyed("acme", "call", jobs)
		r.start(ruledMux(func(ctx context.Context, job stepJob) error {
			if err := block(ctx, allHavePassed); err != nil {
				return err
			}
			if left := time.Until(opens()); left > 0 {
				refused.Add(1)
				return shareq.Throttle("key", left)
			}
			return seen.succeed(ctx, job)
		}, shareq.WithRate("key", keyOf, 1000, time.Second)))
		// Some may be in the retry topic on their way to a turn, behind those that have one, since a full worker leaves them there.
		kafkatest.Eventually(t, "all jobs have passed the rate", func() bool {
			s, err := in.Stats(t.Context())
			return err == nil && s.AwaitingTurn > 0 && s.Backlog+s.WaitingAtGates == 0 && s.DueAtGates == s.AwaitingTurn
		})
		close(allHavePassed)
		r.drain()
		seen.want(t, ids, 1)
		if refused.Load() > slots {
			t.Errorf("%d jobs have run although they were throttled", refused.Load())
		}
	})
}
