package step_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/step"
)

func (r *rig) replay(opts inspect.ReplayOptions) error {
	r.drain()
	_, err := r.in.Replay(r.t.Context(), inspect.Filter{IDs: []string{"a"}}, opts)
	r.drain()
	return err
}

// keyed is a step that notes its name and a letter for its key, and fails for good while isBroken.
func (r *rig) keyed(ctx context.Context, keys *[]string, name string, isBroken bool) error {
	return step.Run(ctx, name, func(ctx context.Context) error {
		r.mu.Lock()
		if !slices.Contains(*keys, step.Key(ctx)) {
			*keys = append(*keys, step.Key(ctx))
		}
		letter := 'A' + rune(slices.Index(*keys, step.Key(ctx)))
		r.mu.Unlock()
		if r.note(name + " " + string(letter)); isBroken {
			return shareq.Permanent(errors.New("broken"))
		}
		return nil
	})
}

func TestAReplayResumesAtTheFailedStepWithItsKey(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var keys []string
		var isMended atomic.Bool
		r.deploy(func(ctx context.Context, _ job) error {
			return errors.Join(r.keyed(ctx, &keys, "charge", false), r.keyed(ctx, &keys, "ship", !isMended.Load()))
		})
		r.start()
		r.send(order("a"))
		r.awaitEnd("a", inspect.JobDead)
		isMended.Store(true)
		if err := r.replay(inspect.ReplayOptions{ToQueue: true}); !errors.Is(err, inspect.ErrCannotResume) {
			t.Errorf("a replay to the queue returned %v", err)
		}
		kafkatest.Must(t, r.replay(inspect.ReplayOptions{}))
		mustEqual(t, describe(r.awaitEnd("a", inspect.JobSucceeded)), "charge succeeded, ship succeeded")
		r.want("charge A", "ship B", "ship B")
	})
}

func TestAfterARefundAJobCanOnlyStartOver(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var keys []string
		var isMended atomic.Bool
		r.deploy(func(ctx context.Context, _ job) error {
			_ = r.keyed(ctx, &keys, "charge", false)
			if err := r.keyed(ctx, &keys, "ship", !isMended.Load()); err != nil {
				return errors.Join(err, r.run(ctx, "refund"))
			}
			return nil
		})
		r.start()
		r.send(order("a"))
		r.awaitEnd("a", inspect.JobDead)
		isMended.Store(true)
		err := r.replay(inspect.ReplayOptions{})
		mustEqual(t, errors.Is(err, inspect.ErrCannotResume), true)
		mustContain(t, fmt.Sprint(err), `job "a"`, `after step "ship" had failed`, "--start-over")
		r.want("charge A", "ship B", "refund")

		kafkatest.Must(t, r.replay(inspect.ReplayOptions{StartOver: true}))
		r.awaitEnd("a", inspect.JobSucceeded)
		r.send(order("a"))
		r.drain()
		r.want("charge A", "ship B", "refund", "charge C", "ship D", "charge E", "ship F")
	})
}

func TestAReplayCallsOnlyTheChildrenThatDidNotSucceed(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.deploy(func(ctx context.Context, j job) error {
			results, err := step.Call[string](ctx, "c", plain.Spec("good"), plain.Spec("bad"))
			return errors.Join(err, j.SetResult(results))
		})
		plain.Handle(r.mux, func(_ context.Context, j job) error {
			if r.note(j.Args); j.Args == "bad" && r.count("bad") == 1 {
				return shareq.Permanent(errors.New("broken"))
			}
			return j.SetResult(j.Args)
		})
		r.start()
		r.send(order("a"))
		mustContain(t, r.awaitEnd("a", inspect.JobDead).Error, `1 of 2 children did not succeed; "a/c/1-`, `" is dead: permanent: broken`)
		kafkatest.Must(t, r.replay(inspect.ReplayOptions{}))
		mustEqual(t, string(r.awaitEnd("a", inspect.JobSucceeded).Result), `["good","bad"]`)
		mustEqual(t, r.count("good"), 1)
	})
}

func TestAnIDHasOneUnfinishedJob(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.deploy(func(ctx context.Context, j job) error {
			_ = r.run(ctx, j.Args)
			_, err := shipped.Wait(ctx, "shipping", time.Hour)
			return err
		})
		w := r.start()
		withID := func(name string) shareq.Spec { return flow.Spec(name, shareq.ID("a")) }
		r.send(withID("first"))
		r.awaitWait("a", "shipping")
		r.send(withID("duplicate"))
		kafkatest.Eventually(t, "it is skipped", func() bool { return w.metric("shareq_skipped_jobs_total", "duplicate") == 1 })
		mustEqual(t, describe(r.awaitWait("a", "shipping")), "first succeeded, shipping waiting")

		kafkatest.Must(t, r.in.Cancel(t.Context(), inspect.Match{ID: "a"}))
		r.send(withID("in its place"), shipped.To("a", ""), shipped.To("a", "one too many"))
		r.awaitNote("in its place")
		r.awaitEnd("a", inspect.JobSucceeded)
		time.Sleep(2 * time.Millisecond) // so that the signals are older than the next job
		r.send(withID("afterwards"))
		r.awaitNote("afterwards")
		r.awaitWait("a", "shipping")
		r.want("first", "in its place", "afterwards")
	})
}

func TestTheDoctorFindsAJobWhoseCopyIsGone(t *testing.T) {
	kafkatest.InFakeTime(t, func(t *testing.T, cluster *kafkatest.Cluster) {
		r := newRig(t, cluster, false)
		r.deploy(func(ctx context.Context, _ job) error { return r.run(ctx, "done") })
		w := r.start()
		kafkatest.Must(t, r.in.Pause(t.Context(), inspect.Match{ID: "a"}))
		time.Sleep(time.Second)
		r.send(order("a"))
		time.Sleep(5 * time.Second)
		w.stop()
		for _, timer := range r.Records(r.names().Timers) {
			timer.Value = nil
			kafkatest.Must(t, r.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(t.Context(), timer).FirstErr())
		}
		kafkatest.Must(t, r.in.Resume(t.Context(), inspect.Match{ID: "a"}))
		r.start()
		time.Sleep(time.Minute)
		r.want()
		findings, err := r.in.Diagnose(t.Context())
		kafkatest.Must(t, err)
		for _, finding := range findings {
			if finding.Fix != nil && finding.Jobs != nil {
				kafkatest.Must(t, finding.Fix(t.Context()))
			}
		}
		r.awaitEnd("a", inspect.JobSucceeded)
	})
}

func (r *rig) replayAll(opts inspect.ReplayOptions) error {
	r.drain()
	_, err := r.in.Replay(r.t.Context(), inspect.Filter{All: true}, opts)
	r.drain()
	return err
}

func TestAReplayedParentResumesItsChildOnce(t *testing.T) {
	for name, replay := range map[string]func(*rig) error{
		"the parent alone": func(r *rig) error { return r.replay(inspect.ReplayOptions{}) },
		"both letters":     func(r *rig) error { return r.replayAll(inspect.ReplayOptions{}) },
		"the child first": func(r *rig) error {
			r.drain()
			result, err := r.in.Replay(r.t.Context(), inspect.Filter{Kinds: []string{"subflow"}}, inspect.ReplayOptions{})
			if err == nil || result.Done+result.Skipped > 0 || !strings.Contains(err.Error(), "replay the parent") {
				return fmt.Errorf("the child's replay gave %+v: %w", result, err)
			}
			return r.replay(inspect.ReplayOptions{})
		},
		"the child afterwards": func(r *rig) error {
			return errors.Join(r.replay(inspect.ReplayOptions{}), r.replayAll(inspect.ReplayOptions{}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				var keys []string
				var isMended atomic.Bool
				r.deploy(func(ctx context.Context, _ job) error {
					_, err := step.Call[string](ctx, "c", subflow.Spec(""))
					return err
				})
				subflow.Handle(r.mux, func(ctx context.Context, _ job) error {
					return errors.Join(r.keyed(ctx, &keys, "charge", false), r.keyed(ctx, &keys, "ship", !isMended.Load()))
				})
				r.start()
				r.send(order("a"))
				r.awaitEnd("a", inspect.JobDead)
				isMended.Store(true)
				kafkatest.Must(t, replay(r))
				r.awaitEnd("a", inspect.JobSucceeded)
				r.want("charge A", "ship B", "ship B")
			})
		})
	}
}

func TestAParentThatStartsOverHasNewChildren(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var keys []string
		var isMended atomic.Bool
		r.deploy(func(ctx context.Context, j job) error {
			var cursor int
			if restored, _ := j.Restore(&cursor); restored {
				r.note("a checkpoint")
			}
			_ = step.Run(ctx, "mark", func(context.Context) error { return nil })
			_, err := step.Call[string](ctx, "c", plain.Spec(""), subflow.Spec(""))
			if _, hasFailed := errors.AsType[*step.Error](err); hasFailed {
				return errors.Join(err, j.Checkpoint(ctx, 1))
			}
			return err
		})
		plain.Handle(r.mux, func(context.Context, job) error { return nil })
		subflow.Handle(r.mux, func(ctx context.Context, _ job) error {
			if err := r.keyed(ctx, &keys, "ship", !isMended.Load()); err != nil {
				return errors.Join(err, r.run(ctx, "refund"))
			}
			return nil
		})
		r.start()
		r.send(order("a"))
		before := r.awaitEnd("a", inspect.JobDead)
		isMended.Store(true)
		mustContain(t, fmt.Sprint(r.replay(inspect.ReplayOptions{})), `its child "a/c/1-`, "cannot resume")
		kafkatest.Must(t, r.replayAll(inspect.ReplayOptions{StartOver: true}))
		after := r.awaitEnd("a", inspect.JobSucceeded)
		r.want("ship A", "refund", "ship B")
		if id := after.Steps[1].Children[0].ID; id == before.Steps[1].Children[0].ID {
			t.Errorf("both lives have the child %q, so one that goes by its id would be left out", id)
		}
	})
}

func TestAParentThatDiedWhileWaitingShowsItsChildrenAndCannotResume(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.deploy(func(ctx context.Context, _ job) error {
			_, err := step.Call[string](ctx, "c", plain.Spec("", shareq.ID("quick")), plain.Spec("", shareq.ID("slow"), shareq.After(time.Hour)))
			return err
		})
		plain.Handle(r.mux, func(context.Context, job) error { return nil })
		r.start()
		r.send(order("warm-up", shareq.Deadline(time.Now().Add(-time.Hour))))
		r.awaitEnd("warm-up", inspect.JobDead)
		r.send(order("a", shareq.Deadline(time.Now().Add(5*time.Second))))
		children := r.awaitEnd("a", inspect.JobDead).Steps[0].Children
		mustEqual(t, fmt.Sprint(children[0].State, " ", children[1].State), "succeeded waiting")
		_, err := r.in.Replay(t.Context(), inspect.Filter{IDs: []string{"a"}}, inspect.ReplayOptions{})
		mustContain(t, fmt.Sprint(err), `it ended before its child "slow"`)
	})
}

func TestARefundWhoseResultWasRefusedIsNotForgotten(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var keys []string
		var isMended atomic.Bool
		r.deploy(func(ctx context.Context, _ job) error {
			err := r.keyed(ctx, &keys, "ship", !isMended.Load())
			if err != nil {
				_, _ = step.Do(ctx, "refund", func(context.Context) (float64, error) {
					if r.note("refund"); isMended.Load() {
						return 0, nil
					}
					return math.NaN(), nil
				})
			}
			return err
		})
		r.start()
		r.send(order("a"))
		mustContain(t, r.awaitEnd("a", inspect.JobDead).Error, `step "refund": its result cannot be recorded`)
		isMended.Store(true)
		kafkatest.Must(t, r.replay(inspect.ReplayOptions{}))
		mustContain(t, r.awaitEnd("a", inspect.JobDead).Error, `step "ship" failed`)
		r.want("ship A", "refund", "refund")
	})
}

func TestAJobThatItsProducerSendsTwiceKeepsItsKeys(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var keys []string
		r.deploy(func(ctx context.Context, j job) error { return r.keyed(ctx, &keys, j.Args, false) })
		r.start()
		for range 2 {
			record, _, err := order("a").Then(order("b")).Record(t.Context(), r.queue)
			kafkatest.Must(t, err)
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: wire.HeaderOrigin, Value: []byte("row")})
			r.Produce(record)
			r.drain()
			time.Sleep(2 * time.Millisecond)
		}
		r.want("a A", "b B", "a A", "b B")
	})
}

func TestACancelledJobLeavesTheSignalToTheNext(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.deploy(func(ctx context.Context, j job) error {
			value, err := shipped.Wait(ctx, "shipping", time.Hour)
			return errors.Join(err, j.SetResult(value))
		})
		w := r.start()
		r.send(order("a"))
		r.awaitWait("a", "shipping")
		kafkatest.Must(t, r.in.Pause(t.Context(), inspect.Match{ID: "a"}))
		time.Sleep(time.Second)
		r.send(shipped.To("a", "early")) // so the job is away from home, at a pause
		kafkatest.Eventually(t, "it is paused", func() bool { return r.status("a").State == inspect.JobPaused })
		w.stop()
		kafkatest.Must(t, r.in.Cancel(t.Context(), inspect.Match{ID: "a"}))
		w = r.start()
		mustEqual(t, describe(r.awaitEnd("a", inspect.JobCancelled)), "shipping unfinished")
		mustEqual(t, w.metric("shareq_steps_total", "signal"), 0)
	})
}
