package main

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

func TestBatchesAreListedShownAndCancelled(t *testing.T) {
	t.Parallel()
	kafka, name := kafkatest.Start(t), kafkatest.Name()
	s := shell{t: t}.with("SHAREQ_BROKERS="+strings.Join(kafka.Brokers, ","), "SHAREQ_QUEUE="+name)
	s.run("setup", "--partitions", "1")
	s.expect(0, "No batches match", "batch", "list")
	s.expect(1, "not known", "batch", "show", "b")
	s.expect(2, "no batch is named", "batch", "cancel", " ")

	const id = "\x1b[2Jimport"
	queue, err := shareq.NewQueue(kafka.Client, name)
	must(t, err)
	quick, stuck := rawTask.Spec([]byte("quick")), rawTask.Spec([]byte("stuck"))
	_, err = queue.SendBatch(t.Context(), id, slices.Values([]shareq.Spec{quick, stuck, stuck}), quick)
	must(t, err)
	mux := shareq.NewMux()
	rawTask.Handle(mux, func(ctx context.Context, job shareq.Job[[]byte]) error {
		if string(job.Args) == "stuck" {
			<-ctx.Done()
		}
		return ctx.Err()
	})
	w, err := worker.New(worker.Config{Brokers: kafka.Brokers, Queue: name, ShutdownTimeout: 1, Logger: slog.New(slog.DiscardHandler)}, mux)
	must(t, err)
	ended := make(chan error, 1)
	go func() { ended <- w.Run(t.Context()) }()
	t.Cleanup(func() { must(t, <-ended) })

	type batch struct {
		ID, State                  string
		Size, Succeeded, Cancelled int
	}
	await := func(want batch) {
		kafkatest.Eventually(t, "the batch is "+want.State, func() bool {
			return slices.Equal(decodeLines[batch](t, s.run("batch", "list", "--json")), []batch{want})
		})
	}
	await(batch{id, "running", 3, 1, 0})
	for _, args := range [][]string{{"batch", "list"}, {"batch", "show", name, " " + id}} {
		if table := s.expect(0, "1 of 3", args...).stdout; strings.Contains(table, "\x1b") {
			t.Errorf("the table is %q", table)
		}
	}
	s.expect(0, "is confirmed by 1 worker", "batch", "cancel", id)
	await(batch{id, "done", 3, 1, 2})
	s.expect(0, `"cancelled":2`, "batch", "show", id, "--json")
}
