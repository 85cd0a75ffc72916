// Command orders fulfils three orders in durable steps, on an embedded broker. One is shipped, one is
// refunded when no shipment is reported in time, and one has a card that is declined.
//
//	go run ./examples/orders
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/worker"
)

func main() {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1))
	if err == nil {
		err = run(broker.ListenAddrs(), "orders", os.Stdout)
		broker.Close()
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(brokers []string, queue string, out io.Writer) error {
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	in, err := inspect.New(inspect.Config{Brokers: brokers, Queue: queue})
	if err != nil {
		return err
	}
	defer in.Close()
	if _, err := in.Setup(ctx, inspect.SetupOptions{Partitions: 2}); err != nil {
		return err
	}
	printer := log.New(out, "", 0)
	s := shop{say: func(id, text string) { printer.Printf("%-9s %s", id, text) }}
	w, err := worker.New(worker.Config{Brokers: brokers, Queue: queue, Logger: slog.New(slog.DiscardHandler)}, s.mux())
	if err != nil {
		return err
	}
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return w.Run(ctx) })
	both.Go(func() error {
		defer stop()
		if err := placeOrders(ctx, brokers, queue); err != nil {
			return err
		}
		return report(ctx, in, s)
	})
	return both.Wait()
}

func placeOrders(ctx context.Context, brokers []string, name string) error {
	kafka, err := kgo.NewClient(kgo.SeedBrokers(brokers...))
	if err != nil {
		return err
	}
	defer kafka.Close()
	queue, err := shareq.NewQueue(kafka, name)
	if err != nil {
		return err
	}
	_, err = queue.Send(ctx,
		fulfil.Spec(order{Card: "valid", Items: []string{"tea", "cups"}}, shareq.ID("shipped")),
		fulfil.Spec(order{Card: "valid", Items: []string{"tea"}}, shareq.ID("lost")),
		fulfil.Spec(order{Card: "expired", Items: []string{"tea"}}, shareq.ID("declined")),
		shipped.To("shipped", "rail"), // as a carrier's webhook would; it is kept until the job waits for it
	)
	return err
}

func report(ctx context.Context, in *inspect.Inspector, s shop) error {
	for _, id := range []string{"declined", "shipped", "lost"} {
		status, err := in.Await(ctx, id)
		if err != nil {
			return err
		}
		s.say(id, fmt.Sprintf("is %s: %s%s", status.State, status.Result, status.Error))
		for _, step := range status.Steps {
			s.say("", fmt.Sprintf("  %-9s %s", step.Name, step.State))
		}
	}
	return nil
}
