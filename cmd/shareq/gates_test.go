package main

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

func TestGatesShowsWhoHoldsAndWhoWaitsInAnOrderedQueue(t *testing.T) {
	t.Parallel()
	kafka, queue := kafkatest.Start(t), kafkatest.Name()
	s := shell{t: t}.with("SHAREQ_BROKERS="+strings.Join(kafka.Brokers, ","), "SHAREQ_QUEUES="+queue+" : Ordered")
	s.expect(0, "No job is at a gate", "gates", kafka.Topic(1))
	s.expect(1, "does not exist", "gates")
	s.expect(2, "from 1 up", "gates", "--limit", "0")
	s.expect(2, "needs timers", "setup", "--disable-timers")
	for _, want := range []string{"configured", "unchanged"} {
		if out := strings.Join(strings.Fields(s.run("setup", "--partitions", "1")), " "); !strings.Contains(out, "group "+queue+".shareq-gates "+want) {
			t.Fatalf("setup printed %s", out)
		}
	}
	for _, id := range []string{"first", "second", "third"} {
		s.run("enqueue", queue, "raw", "{}", "--id", id, "--key", "\x1b[2Jtenant")
	}

	mux := shareq.NewMux()
	rawTask.Handle(mux, func(ctx context.Context, _ shareq.Job[[]byte]) error {
		<-ctx.Done()
		return ctx.Err()
	})
	w, err := worker.New(worker.Config{Brokers: kafka.Brokers, Queues: []worker.Queue{{Name: queue, Ordered: true}}, ShutdownTimeout: 1, Logger: slog.New(slog.DiscardHandler)}, mux)
	must(t, err)
	ended := make(chan error, 1)
	go func() { ended <- w.Run(t.Context()) }()
	t.Cleanup(func() { must(t, <-ended) })

	type gate struct {
		Type, Key        string
		Waiting, Holding int
		Holders, Waiters []string
	}
	var gates []gate
	kafkatest.Eventually(t, "one job holds the gate", func() bool {
		gates = decodeLines[gate](t, s.run("gates", "--json"))
		return len(gates) == 1 && gates[0].Holding == 1 && gates[0].Waiting == 2
	})
	if g := gates[0]; g.Type != "ordered" || g.Key != "\x1b[2Jtenant" || strings.Join(append(g.Holders, g.Waiters...), " ") != "first second third" {
		t.Errorf("the gate is %+v", g)
	}
	if table := s.expect(0, "first", "gates").stdout; strings.Contains(table, "\x1b") || !strings.Contains(table, "second") {
		t.Errorf("the table is %q", table)
	}
	s.awaitStats(stats{Workers: 1, RetryBacklog: 1})
	s.expect(0, `"waiting_at_gates":2`, "stats", "--json")
	s.expect(0, "waiting", "job", "show", queue, "third")
	s.expect(0, "every permit has its job", "doctor")
}
