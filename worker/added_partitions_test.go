package worker_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestPartitionsThatAreAddedToTheGatesAndTheStatusesDoNoHarm(t *testing.T) {
	const keys = 20
	withRig(t, 2, func(t *testing.T, r *rig) {
		r.cfg.Concurrency = 4 * keys
		in, open := r.readyInspector(), make(chan struct{})
		var running overlap
		var runs journal
		mux := ruledMux(func(ctx context.Context, job stepJob) error {
			defer running.enter(job.Args.Key)()
			runs.note(job)
			return block(ctx, open)
		}, oneAtOnce, shareq.WithStatus(time.Hour))
		addToEachKey := func() (ids []string) {
			for key := range keys {
				ids = append(ids, r.addKeyed(strconv.Itoa(key), "block", 1)...)
			}
			return ids
		}
		first := r.start(mux)
		ids := addToEachKey()
		first.awaitMetric(keys, "shareq_gate_holding")
		for _, id := range ids {
			awaitState(t, in, id, inspect.JobRunning)
		}
		for _, topic := range []string{r.names().Gates, r.names().Status} {
			_, err := r.Admin.UpdatePartitions(t.Context(), 13, topic)
			kafkatest.Must(t, err)
			kafkatest.Eventually(t, "the new partitions answer", func() bool {
				spans, err := kafkalog.Spans(t.Context(), r.NewClient(), topic)
				return err == nil && len(spans) == 13
			})
		}
		r.start(mux).awaitReady()
		later := r.inspector()
		for _, id := range ids {
			awaitState(t, later, id, inspect.JobRunning)
		}
		ids = slices.Concat(ids, addToEachKey(), addToEachKey(), addToEachKey())
		awaitStats(t, later, "the new jobs wait", func(s inspect.Stats) bool {
			return s.WaitingAtGates == 3*keys || running.mostOf("0")+running.mostOf("1") > 2
		})
		close(open)
		for _, id := range ids {
			awaitJob(t, later, id, inspect.JobSucceeded)
			awaitJob(t, in, id, inspect.JobSucceeded)
		}
		for key := range keys {
			running.wantMost(t, strconv.Itoa(key), 1)
		}
	})
}
