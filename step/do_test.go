package step_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/middleware"
	"github.com/shareq-go/shareq/step"
	"github.com/shareq-go/shareq/worker"
)

func TestAJobRemembersItsStepsThroughEachSortOfWait(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.deploy(func(ctx context.Context, j job) error {
			price, err := step.Do(ctx, "charge", func(context.Context) (int, error) {
				r.note("charge")
				return 42, nil
			})
			_ = step.Sleep(ctx, "cool-off", 300*time.Millisecond)
			parcel, _ := shipped.Wait(ctx, "shipping", time.Hour)
			words, _ := step.Call[string](ctx, "thank", plain.Spec("thank"), plain.Spec("you"))
			return errors.Join(err, r.run(ctx, "mail"), j.SetResult(fmt.Sprint(price, " ", parcel, " ", words)))
		})
		plain.Handle(r.mux, func(_ context.Context, j job) error { return j.SetResult(j.Args + "@" + j.Tenant()) })
		w := r.start()
		r.send(order("a", shareq.Tenant("acme")))

		waiting := r.awaitWait("a", "shipping")
		mustEqual(t, describe(waiting), "charge succeeded, cool-off succeeded, shipping waiting")
		mustEqual(t, waiting.State, inspect.JobWaiting)
		mustEqual(t, waiting.WaitsFor().Signal, "shipped")
		if slept := waiting.Steps[1].EndedAt.Sub(waiting.Steps[1].StartedAt); slept < 300*time.Millisecond {
			t.Errorf("it slept for %v", slept)
		}
		stats, err := r.in.Stats(t.Context())
		kafkatest.Must(t, err)
		mustEqual(t, stats.Steps, inspect.StepStats{Waiting: 1})
		mustEqual(t, w.metric("shareq_slots_busy", r.queue.Name()), 0)
		listed, _, err := r.in.Jobs(t.Context(), inspect.Filter{States: []inspect.JobState{inspect.JobWaiting, inspect.JobQueued}}, inspect.Page{})
		kafkatest.Must(t, err)
		mustEqual(t, len(listed), 1)

		r.send(shipped.To(" a ", "parcel"))
		status := r.awaitEnd("a", inspect.JobSucceeded)
		mustEqual(t, string(status.Result), `"42 parcel [thank@acme you@acme]"`)
		mustEqual(t, describe(status), "charge succeeded, cool-off succeeded, shipping succeeded, thank succeeded, mail succeeded")
		mustContain(t, status.Steps[3].Children[1].ID, "a/thank/1-")
		r.drain()
		r.want("charge", "mail")
		mustEqual(t, w.metric("shareq_steps_total", "succeeded"), 5)
		mustEqual(t, w.metric("shareq_signals_total", "delivered"), 1)
	})
}

func TestNoRecordedStepRunsAgain(t *testing.T) {
	for name, end := range map[string]func(*running){"a kill": (*running).kill, "a deploy": func(w *running) { w.stop() }} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				var keys sync.Map
				r.cfg.Retry.MaxAttempts = 1 // so that any failure would be the step's outcome
				r.deploy(func(ctx context.Context, _ job) error {
					_ = r.run(ctx, "reserve")
					err := step.Run(ctx, "charge", func(ctx context.Context) error {
						r.note("charge")
						if _, isRepeat := keys.LoadOrStore(step.Key(ctx), true); isRepeat {
							return nil
						}
						<-ctx.Done()
						return shareq.Permanent(ctx.Err())
					})
					if err != nil {
						return errors.Join(err, r.run(ctx, "refund"))
					}
					_, _ = shipped.Wait(ctx, "shipping", time.Hour)
					return r.run(ctx, "mail")
				})
				first := r.start()
				r.send(order("a"))
				r.awaitNote("charge")
				mustEqual(t, describe(r.status("a")), "reserve succeeded")
				mustEqual(t, r.status("a").State, inspect.JobRunning)
				end(first)
				second := r.start()
				r.awaitWait("a", "shipping")
				second.stop()
				r.start()
				r.send(shipped.To("a", ""))
				r.awaitEnd("a", inspect.JobSucceeded)
				r.want("reserve", "charge", "charge", "mail")
			})
		})
	}
}

func TestCopiesThatAreDoubledOrStaleDoNoHarm(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		release := make(chan struct{})
		r.deploy(func(ctx context.Context, _ job) error {
			r.note("run")
			_ = r.run(ctx, "charge")
			<-release
			return nil
		})
		w := r.start()
		r.send(order("a"))
		r.awaitNote("charge")
		repeat := func() {
			sent := *r.Records(r.names().Retry)[0]
			accepted := w.metric("shareq_acknowledgements_total", "accept")
			r.Produce(&sent)
			kafkatest.Eventually(t, "the copy is gone", func() bool { return w.metric("shareq_acknowledgements_total", "accept") > max(accepted, 2) })
		}
		repeat()
		close(release)
		r.awaitEnd("a", inspect.JobSucceeded)
		r.drain()
		if r.Fake != nil {
			time.Sleep(time.Minute) // so that the home forgets the job
			r.Fake.Compact()
		}
		repeat()
		r.drain()
		r.want("run", "charge")
	})
}

func TestASuspensionThatIsSwallowedStillSuspends(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.mux.Use(middleware.SkipDone(middleware.NewMemoryStore(10), nil))
		flow.Handle(r.mux, func(ctx context.Context, _ job) error {
			if step.Sleep(ctx, "nap", 100*time.Millisecond) != nil {
				_ = r.run(ctx, "refund")
				return nil //nolint:nilerr // the handler is to swallow it
			}
			return r.run(ctx, "wake")
		})
		r.start()
		r.send(order("a"))
		r.awaitEnd("a", inspect.JobSucceeded)
		r.want("wake")
	})
}

func TestStepsOnGoroutinesEachRunOnce(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.deploy(func(ctx context.Context, _ job) error {
			var steps errgroup.Group
			for i := range 20 {
				steps.Go(func() error {
					if i%7 == 0 {
						_ = step.Sleep(ctx, "nap"+strconv.Itoa(i), 20*time.Millisecond)
					}
					return r.run(ctx, strconv.Itoa(i))
				})
			}
			return steps.Wait()
		})
		r.start()
		r.send(order("a"))
		mustEqual(t, len(r.awaitEnd("a", inspect.JobSucceeded).Steps), 23)
		for i := range 20 {
			mustEqual(t, r.count(strconv.Itoa(i)), 1)
		}
	})
}

func TestAFinalFailureInAnErrgroupLeadsToTheRefund(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.deploy(func(ctx context.Context, _ job) error {
			steps, both := errgroup.WithContext(ctx)
			steps.Go(func() error {
				return step.Run(both, "flight", func(context.Context) error { return shareq.Permanent(errors.New("full")) })
			})
			steps.Go(func() error {
				return step.Run(both, "hotel", func(ctx context.Context) error {
					<-ctx.Done()
					return ctx.Err()
				})
			})
			if steps.Wait() != nil {
				return r.run(ctx, "refund")
			}
			return nil
		})
		r.start()
		r.send(order("a"))
		mustEqual(t, len(r.awaitEnd("a", inspect.JobSucceeded).Attempts), 1)
		r.want("refund")
	})
}

func TestOnlyAFinalFailureIsAnOutcomeAndAttemptsCountFromTheLastStep(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		cause := errors.New("declined")
		r.deploy(func(ctx context.Context, _ job) error {
			_ = step.Run(ctx, "reserve", func(context.Context) error {
				r.note("reserve")
				return []error{cause, shareq.Snooze(time.Millisecond), cause, nil}[r.count("reserve")-1]
			})
			err := step.Run(ctx, "charge", func(context.Context) error {
				if r.note("charge"); r.count("charge") == 2 {
					panic("oops")
				}
				return cause
			})
			if failed, ok := errors.AsType[*step.Error](err); ok && (errors.Is(err, cause) || failed.Step != "charge") {
				t.Errorf("the error is %#v", failed)
			}
			return errors.Join(err, r.run(ctx, "refund"))
		})
		r.start()
		r.send(order("a"))
		status := r.awaitEnd("a", inspect.JobDead)
		r.want("reserve", "reserve", "reserve", "reserve", "charge", "charge", "charge", "refund")
		mustEqual(t, status.Reason, shareq.ReasonPermanent)
		mustEqual(t, status.Error, `step "charge" failed: declined`)
		mustEqual(t, describe(status), "reserve succeeded, charge failed, refund succeeded")
	})
}

func TestADeployMayChangeTheSteps(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.cfg.Retry = shareq.RetryPolicy{Backoff: func(int, error) time.Duration { return time.Hour }}
		r.deploy(func(ctx context.Context, _ job) error {
			_, _ = step.Do(ctx, "price", func(context.Context) (string, error) { return "secret", nil })
			_, _ = r.run(ctx, "removed"), r.run(ctx, "moved")
			_, err := shipped.Wait(ctx, "shipping", time.Hour)
			return err
		})
		w := r.start()
		r.send(order("a"))
		r.awaitWait("a", "shipping")
		w.stop()

		r.deploy(func(ctx context.Context, _ job) error {
			_, _ = r.run(ctx, "moved"), r.run(ctx, "added")
			_, err := step.Do(ctx, "price", func(context.Context) (int, error) { return 0, errors.New("it ran again") })
			return err
		})
		w = r.start()
		r.send(shipped.To("a", ""))
		kafkatest.Eventually(t, "the job has failed", func() bool { return r.status("a").State == inspect.JobRetrying })
		if text := r.status("a").Error; !strings.Contains(text, `step "price": its result is not a int`) || strings.Contains(text, "secret") {
			t.Errorf("the error is %q", text)
		}
		w.stop()

		r.deploy(func(ctx context.Context, _ job) error { return r.run(ctx, "last") })
		r.start()
		result, err := r.in.RunNow(t.Context(), inspect.Filter{IDs: []string{"a"}}, inspect.ChangeOptions{})
		kafkatest.Must(t, err)
		mustEqual(t, result.Done, 1)
		r.awaitEnd("a", inspect.JobSucceeded)
		r.want("removed", "moved", "added", "last")
	})
}

func TestMistakesAreNamedAndRunNoCompensation(t *testing.T) {
	large := func(bytes int) func(context.Context) (string, error) {
		return func(context.Context) (string, error) { return strings.Repeat("x", bytes), nil }
	}
	repeat := func(times, bytes int) func(context.Context) error {
		return func(ctx context.Context) (err error) {
			for i := 0; i < times && err == nil; i++ {
				_, err = step.Do(ctx, strconv.Itoa(i), large(bytes))
			}
			return err
		}
	}
	call := func(children ...shareq.Spec) func(context.Context) error {
		return func(ctx context.Context) error {
			_, err := step.Call[string](ctx, "call", children...)
			return err
		}
	}
	mistakes := map[string]func(context.Context) error{
		"its name is used twice":           func(ctx context.Context) error { return errors.Join(repeat(1, 1)(ctx), repeat(1, 1)(ctx)) },
		"a name must have 1 to 255":        func(ctx context.Context) error { return step.Sleep(ctx, " ", time.Hour) },
		"over the limit of 262144":         repeat(1, 256<<10),
		"over the limit of 4194304":        repeat(17, 255<<10),
		"has 1000 steps":                   repeat(1001, 0),
		"over the limit of 10000":          call(make([]shareq.Spec, 10_001)...),
		"children 0 and 1 have the same":   call(plain.Spec("", shareq.ID("x")), plain.Spec("", shareq.ID("x"))),
		"child 0: shareq: the spec is emp": call(shareq.Spec{}),
		"4194304 bytes together":           call(plain.Spec(strings.Repeat("x", 4<<20))),
	}
	withRig(t, func(t *testing.T, r *rig) {
		r.deploy(func(ctx context.Context, j job) error {
			if mistakes[j.Args](ctx) != nil {
				_ = r.run(ctx, "refund")
			}
			return nil
		})
		plain.Handle(r.mux, func(ctx context.Context, _ job) error { return r.run(ctx, "outside") })
		r.start()
		r.send(plain.Spec("", shareq.ID("plain")))
		for text := range mistakes {
			r.send(order(text))
		}
		for text := range mistakes {
			mustContain(t, r.awaitEnd(text, inspect.JobDead).Error, text)
		}
		mustContain(t, r.awaitEnd("plain", inspect.JobDead).Error, "declare the task with shareq.WithSteps")
		r.want()
	})
}

func TestWhatCannotHaveStepsIsRefusedAtTheStart(t *testing.T) {
	handle, steps := func(context.Context, job) error { return nil }, shareq.WithSteps(time.Hour)
	for reason, prepare := range map[string]func(*worker.Config, *shareq.Mux){
		"no topic for the steps": func(cfg *worker.Config, mux *shareq.Mux) {
			cfg.DisableTimers = true
			flow.Handle(mux, handle)
		},
		"does not go with HandleMany": func(_ *worker.Config, mux *shareq.Mux) {
			flow.HandleMany(mux, shareq.Bulk{Size: 2}, func(context.Context, []job) error { return nil })
		},
		"does not go with WithDebounce": func(_ *worker.Config, mux *shareq.Mux) {
			shareq.NewTask[string]("x", steps, shareq.WithDebounce[string](nil, 0, 0)).Handle(mux, handle)
		},
		"are signals": func(_ *worker.Config, mux *shareq.Mux) {
			shareq.NewTask[string](wire.SignalPrefix+"x").Handle(mux, handle)
		},
	} {
		cfg, mux := worker.Config{Brokers: []string{"127.0.0.1:1"}, Queue: "jobs"}, shareq.NewMux()
		prepare(&cfg, mux)
		_, err := worker.New(cfg, mux)
		mustContain(t, fmt.Sprint(err), reason)
	}
}

func TestAStepIsOneWriteThatDoesNotGrow(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.cfg.Lease = time.Hour
		var steps atomic.Int32
		r.deploy(func(ctx context.Context, _ job) error {
			for i := range steps.Load() {
				_, _ = step.Do(ctx, strconv.Itoa(1000+int(i)), func(context.Context) (string, error) { return strings.Repeat("x", 500), nil })
			}
			return nil
		})
		r.start()
		measure := func(id string, count int32) (writes, large int) {
			steps.Store(count)
			r.send(order(id))
			r.awaitEnd(id, inspect.JobSucceeded)
			r.drain()
			for _, record := range r.Records(r.names().Gates) {
				if isMark := len(record.Value) > 4 && record.Value[4] == 'm'; record.Value != nil && !isMark {
					writes++
				}
				if len(record.Value) > 1000 {
					large++
				}
			}
			return writes, large
		}
		without, _ := measure("a", 0)
		both, large := measure("b", 50)
		mustEqual(t, both, 2*without+50)
		mustEqual(t, large, 1) // the job's end
	})
}
