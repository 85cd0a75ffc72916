package step_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/step"
)

func (r *rig) replay(id string, opts inspect.ReplayOptions) error {
	r.drain()
	_, err := r.in.Replay(r.t.Context(), inspect.Filter{IDs: []string{id}}, opts)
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
		if err := r.replay("a", inspect.ReplayOptions{ToQueue: true}); !errors.Is(err, inspect.ErrCannotResume) {
			t.Errorf("a replay to the queue returned %v", err)
		}
		kafkatest.Must(t, r.replay("a", inspect.ReplayOptions{}))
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
		err := r.replay("a", inspect.ReplayOptions{})
		mustEqual(t, errors.Is(err, inspect.ErrCannotResume), true)
		mustContain(t, fmt.Sprint(err), `job "a"`, `after step "ship" had failed`, "--start-over")
		r.want("charge A", "ship B", "refund")

		kafkatest.Must(t, r.replay("a", inspect.ReplayOptions{StartOver: true}))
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
		mustContain(t, r.awaitEnd("a", inspect.JobDead).Error, `1 of 2 children did not succeed; "a/c/1" is dead: permanent: broken`)
		kafkatest.Must(t, r.replay("a", inspect.ReplayOptions{}))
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
