package step_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/step"
)

func TestAParentLearnsTheTruthOfEachChildWithOneSlot(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.cfg.Concurrency = 1
		unique := shareq.NewTask[string]("unique", shareq.WithUnique[string](nil, time.Hour))
		debounced := shareq.NewTask[string]("debounced", shareq.WithDebounce[string](nil, time.Hour, time.Hour))
		r.deploy(func(ctx context.Context, j job) error {
			r.note("parent")
			results, err := step.Call[string](ctx, "all",
				plain.Spec("fine"), plain.Spec("bad"), plain.Spec("", shareq.Deadline(time.Now().Add(-time.Hour))),
				plain.Spec("", shareq.ID("unwanted"), shareq.After(time.Hour)), unique.Spec(""), debounced.Spec("", shareq.ID("old")),
				plain.Spec("first").Then(plain.Spec("last")), subflow.Spec("nested"), shipped.To("nobody", ""))
			if failed, ok := errors.AsType[*step.Error](err); ok {
				for _, child := range failed.Children {
					results[child.Index] = fmt.Sprintf("%s %.14s", child.State, child.Message)
				}
			}
			return j.SetResult(results)
		})
		echo := func(_ context.Context, j job) error {
			if j.Args == "bad" {
				return shareq.Permanent(errors.New("bad"))
			}
			_ = j.SetResult(j.Args)
			return nil
		}
		plain.Handle(r.mux, echo)
		unique.Handle(r.mux, echo)
		debounced.Handle(r.mux, echo)
		subflow.Handle(r.mux, func(ctx context.Context, j job) error {
			results, err := step.Call[string](ctx, "inner", plain.Spec("grandchild"))
			return errors.Join(err, j.SetResult(fmt.Sprint(results)))
		})
		r.start()
		r.send(unique.Spec(""))
		r.drain()
		r.send(order("a"))
		r.awaitWait("a", "all")
		kafkatest.Eventually(t, "the debounced child is at its gate", func() bool { return r.status("old").Gate.Type == "debounce" })
		mustEqual(t, r.status("old").Parent, "a")
		kafkatest.Must(t, r.in.Cancel(t.Context(), inspect.Match{ID: "unwanted"}))
		r.send(debounced.Spec("", shareq.ID("new")))
		kafkatest.Eventually(t, "the newer job is at its gate", func() bool { return r.status("new").Gate.Type == "debounce" })
		r.send(debounced.Spec("", shareq.ID("newest")))
		kafkatest.Must(t, r.in.Cancel(t.Context(), inspect.Match{ID: "newest"}))
		const want = `["fine","dead permanent: bad","dead expired: the d","cancelled ","skipped duplicate","skipped replaced","last","[grandchild]",""]`
		mustEqual(t, string(r.awaitEnd("a", inspect.JobSucceeded).Result), want)
		r.want("parent", "parent")
	})
}

func TestAParentOfTenThousandWakesOnce(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		const children = 10_000
		r.cfg.Concurrency, r.cfg.Lease = 100, time.Minute
		r.deploy(func(ctx context.Context, _ job) error {
			r.note("parent")
			specs, want := make([]shareq.Spec, children), make([]string, children)
			for i := range specs {
				specs[i], want[i] = plain.Spec(strconv.Itoa(i)), strconv.Itoa(i)
			}
			results, err := step.Call[string](ctx, "all", specs...)
			if err == nil && !slices.Equal(results, want) {
				t.Error("the results are not the children's, in their order")
			}
			return err
		})
		plain.Handle(r.mux, func(_ context.Context, j job) error { return j.SetResult(j.Args) })
		r.start()
		r.send(order("a"))
		kafkatest.Eventually(t, "the parent has woken", func() bool { return len(r.noted()) > 1 })
		mustEqual(t, r.awaitEnd("a", inspect.JobSucceeded).Steps[0].Abridged, true)
		r.want("parent", "parent")
	})
}

func TestCancellingAJobCoversAllItsDescendants(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		call := func(child shareq.Spec) func(context.Context, job) error {
			return func(ctx context.Context, _ job) error {
				_, err := step.Call[string](ctx, "c", child)
				return errors.Join(err, r.run(ctx, "after"))
			}
		}
		r.deploy(call(subflow.Spec("")))
		subflow.Handle(r.mux, call(plain.Spec("", shareq.After(time.Hour))))
		plain.Handle(r.mux, func(context.Context, job) error { return nil })
		r.start()
		r.send(order("a"))
		child := r.awaitWait("a", "c").Steps[0].Children[0].ID
		grandchild := r.awaitWait(child, "c").Steps[0].Children[0].ID
		kafkatest.Must(t, r.in.Cancel(t.Context(), inspect.Match{ID: "a"}))
		r.drain()
		for _, id := range []string{"a", child, grandchild} {
			r.awaitEnd(id, inspect.JobCancelled)
		}
		r.want()
	})
}

func TestInAnOrderedQueueAJobKeepsItsKeyWhileItWaits(t *testing.T) {
	kafkatest.Run(t, func(t *testing.T, cluster *kafkatest.Cluster) {
		r := newRig(t, cluster, true)
		r.deploy(func(ctx context.Context, j job) error {
			_ = r.run(ctx, j.ID+" begins")
			_, _ = shipped.Wait(ctx, "shipping", time.Hour)
			_, _ = step.Call[string](ctx, "c", plain.Spec("", shareq.Key(map[string]string{"a": "other", "b": "key"}[j.ID])))
			return r.run(ctx, j.ID+" ends")
		})
		plain.Handle(r.mux, func(context.Context, job) error { return nil })
		r.start()
		r.send(order("a", shareq.Key("key")), order("b", shareq.Key("key")), shipped.To("b", ""))
		r.awaitWait("a", "shipping")
		r.send(shipped.To("a", ""))
		mustContain(t, r.awaitEnd("b", inspect.JobDead).Error, "its parent's key")
		r.drain()
		r.want("a begins", "a ends", "b begins")
	})
}

func TestAJobWithStepsCanBeALinkAndAMember(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.deploy(func(ctx context.Context, j job) error {
			_ = step.Sleep(ctx, "nap", 50*time.Millisecond)
			return r.run(ctx, fmt.Sprint(j.Args, j.Batch.Succeeded))
		})
		r.start()
		_, err := r.queue.SendBatch(t.Context(), "b", slices.Values([]shareq.Spec{flow.Spec("first").Then(flow.Spec("second"))}), flow.Spec("callback"))
		kafkatest.Must(t, err)
		r.awaitEnd("b/callback", inspect.JobSucceeded)
		r.drain()
		r.want("first0", "second0", "callback1")
	})
}

func TestAChildThatWouldHideOrWaitForACallerIsRefused(t *testing.T) {
	kafkatest.Run(t, func(t *testing.T, cluster *kafkatest.Cluster) {
		r := newRig(t, cluster, true)
		r.deploy(func(ctx context.Context, j job) error {
			_, err := step.Call[string](ctx, "c", plain.Spec("").Then(subflow.Spec(j.ID, shareq.Key("its own "+j.ID))))
			return err
		})
		subflow.Handle(r.mux, func(ctx context.Context, j job) error {
			options := map[string]shareq.EnqueueOption{"key": shareq.Key("key"), "id": shareq.ID("id")}
			_, err := step.Call[string](ctx, "c", plain.Spec("", options[j.Args]))
			return err
		})
		plain.Handle(r.mux, func(context.Context, job) error { return nil })
		r.start()
		r.send(order("key"), order("id", shareq.Key("another")))
		mustContain(t, r.awaitEnd("key", inspect.JobDead).Error, "that of a job which waits for its parent")
		mustContain(t, r.awaitEnd("id", inspect.JobDead).Error, `the id "id" of a job that has called it`)
	})
}

func TestResultsOverTheLimitRunNoCompensation(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.deploy(func(ctx context.Context, _ job) error {
			if _, err := step.Call[string](ctx, "c", slices.Repeat([]shareq.Spec{plain.Spec("")}, 20)...); err != nil {
				return r.run(ctx, "refund")
			}
			return nil
		})
		plain.Handle(r.mux, func(_ context.Context, j job) error { return j.SetResult(strings.Repeat("x", 250<<10)) })
		r.start()
		r.send(order("a"))
		mustContain(t, r.awaitEnd("a", inspect.JobDead).Error, "with its children's results", "over the limit of 4194304")
		r.want()
	})
}
