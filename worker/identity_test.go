package worker_test

import (
	"context"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestCancellingTheIDThatSendGaveEndsAChainAtAnyLink(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		in := r.readyInspector()
		ids, err := r.queue.Send(t.Context(), stepTask.Spec(step{N: 1}).Then(stepTask.Spec(step{N: 2})).Then(stepTask.Spec(step{N: 3})))
		kafkatest.Must(t, err)
		var runs journal
		running, finish := make(chan context.Context, 1), make(chan struct{})
		w := r.start(stepMux(func(ctx context.Context, job stepJob) error {
			if runs.note(job); job.Args.N == 2 {
				running <- ctx
				<-finish // and it succeeds all the same
			}
			return nil
		}))
		second := kafkatest.Receive(t, "the second link", running)
		kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{ID: ids[0]}))
		awaitHeard(t, in)
		close(finish)
		r.drain()
		runs.want(t, []string{ids[0] + "/then/2"})
		if context.Cause(second) != shareq.ErrCancelled || w.metric("shareq_cancelled_jobs_total") != 1 { //nolint:errorlint // the cause itself
			t.Errorf("the second link ended with %v, or the third was not counted", context.Cause(second))
		}
	})
}

func TestOfTwoChainsThatEndInOneDebouncedLinkTheLastToGetThereRunsToo(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.readyInspector()
		index := shareq.NewTask[string]("index", shareq.WithDebounce[string](nil, 0, 0))
		indexed, slowEnds := make(chan string, 2), make(chan struct{})
		mux := stepMux(func(ctx context.Context, job stepJob) error {
			if job.Args.Do == "slow" {
				return block(ctx, slowEnds)
			}
			return nil
		})
		index.Handle(mux, func(_ context.Context, job shareq.Job[string]) error {
			indexed <- job.Args
			return nil
		})
		for _, pace := range []string{"slow", "quick"} {
			_, err := r.queue.Send(t.Context(), stepTask.Spec(step{Do: pace}).Then(index.Spec(pace, shareq.ID("index"))))
			kafkatest.Must(t, err)
		}
		r.start(mux)
		kafkatest.Receive(t, "the quick chain's link", indexed)
		time.Sleep(time.Millisecond) // links are compared in milliseconds
		close(slowEnds)
		r.drain()
		if len(indexed) != 1 {
			t.Error("the link that became ready last did not run")
		}
	})
}
