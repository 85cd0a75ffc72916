package shareqtest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/shareqtest"
	"github.com/shareq-go/shareq/step"
)

// An order is charged once though its handler runs twice, and is refunded when no shipment comes in time.
func Example_steps() {
	t := new(standIn) // your test's *testing.T
	defer t.end()

	shipped := step.NewSignal[string]("shipped")
	fulfil, mux := shareq.NewTask[string]("order.fulfil", shareq.WithSteps(time.Hour)), shareq.NewMux()
	fulfil.Handle(mux, func(ctx context.Context, job shareq.Job[string]) error {
		charge, err := step.Do(ctx, "charge", func(context.Context) (string, error) {
			fmt.Println("charging", job.Args)
			return "charge-1", nil
		})
		if err != nil {
			return err
		}
		if _, err = shipped.Wait(ctx, "shipping", 50*time.Millisecond); !errors.Is(err, step.ErrTimeout) {
			return err
		}
		return step.Run(ctx, "refund", func(context.Context) error {
			fmt.Println("refunding", charge)
			return nil
		})
	})

	broker := shareqtest.Start(t)
	_, err := fulfil.Enqueue(t.Context(), broker.Queue("orders"), "ada")
	check(err)
	cfg := broker.Config("orders")
	broker.Work(cfg, mux)
	check(broker.Drain(t.Context(), cfg))
	// Output:
	// charging ada
	// refunding charge-1
}

// A signal finds its job by the id, even if it comes first.
func Example_signal() {
	t := new(standIn) // your test's *testing.T
	defer t.end()

	approved := step.NewSignal[string]("approved")
	publish, mux := shareq.NewTask[string]("post.publish", shareq.WithSteps(time.Hour)), shareq.NewMux()
	publish.Handle(mux, func(ctx context.Context, job shareq.Job[string]) error {
		editor, err := approved.Wait(ctx, "approval", 72*time.Hour)
		if err == nil {
			fmt.Println(job.Args, "was approved by", editor)
		}
		return err
	})

	broker := shareqtest.Start(t)
	_, err := broker.Queue("posts").Send(t.Context(), approved.To("post-7", "ada"), publish.Spec("Hello", shareq.ID("post-7")))
	check(err)
	cfg := broker.Config("posts")
	broker.Work(cfg, mux)
	check(broker.Drain(t.Context(), cfg))
	// Output: Hello was approved by ada
}

// A job calls others side by side, and gets their results in order.
func Example_children() {
	t := new(standIn) // your test's *testing.T
	defer t.end()

	count, mux := shareq.NewTask[string]("page.count"), shareq.NewMux()
	count.Handle(mux, func(_ context.Context, job shareq.Job[string]) error {
		return job.SetResult(len(strings.Fields(job.Args)))
	})
	index := shareq.NewTask[[2]string]("book.index", shareq.WithSteps(time.Hour))
	index.Handle(mux, func(ctx context.Context, job shareq.Job[[2]string]) error {
		words, err := step.Call[int](ctx, "count", count.Spec(job.Args[0]), count.Spec(job.Args[1]))
		if err == nil {
			fmt.Println("words:", words)
		}
		return err
	})

	broker := shareqtest.Start(t)
	_, err := index.Enqueue(t.Context(), broker.Queue("books"), [2]string{"once upon a time", "the end"})
	check(err)
	cfg := broker.Config("books")
	broker.Work(cfg, mux)
	check(broker.Drain(t.Context(), cfg))
	// Output: words: [4 2]
}

// A job that fails goes on from its last checkpoint.
func Example_checkpoint() {
	t := new(standIn) // your test's *testing.T
	defer t.end()

	export, mux := shareq.NewTask[int]("export"), shareq.NewMux()
	export.Handle(mux, func(ctx context.Context, job shareq.Job[int]) error {
		page := 0
		_, err := job.Restore(&page)
		for err == nil && page < job.Args {
			if page == 1 && job.Attempt == 1 {
				return shareq.RetryAfter(errors.New("the disk is full"), time.Millisecond)
			}
			fmt.Println("attempt", job.Attempt, "exports page", page)
			page++
			err = job.Checkpoint(ctx, page)
		}
		return err
	})

	broker := shareqtest.Start(t)
	_, err := export.Enqueue(t.Context(), broker.Queue("exports"), 2)
	check(err)
	cfg := broker.Config("exports")
	broker.Work(cfg, mux)
	check(broker.Drain(t.Context(), cfg))
	// Output:
	// attempt 1 exports page 0
	// attempt 2 exports page 1
}
