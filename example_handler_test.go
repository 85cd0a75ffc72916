package shareq_test

import (
	"context"
	"fmt"

	"github.com/shareq-go/shareq"
)

func ExampleMux_Register() {
	mux := shareq.NewMux()
	for _, kind := range []string{"hook.push", "hook.release"} {
		mux.Register(kind, shareq.HandlerFunc(func(_ context.Context, msg *shareq.Message) error {
			fmt.Printf("forward %s: %s\n", msg.Kind, msg.Value)
			return nil
		}), shareq.WithRetry(shareq.RetryPolicy{MaxAttempts: 3}))
	}

	_ = mux.Handle(context.Background(), &shareq.Message{Kind: "hook.push", Value: []byte("ref=main")})
	// Output: forward hook.push: ref=main
}

// Jobs of a retired kind are dropped. Others are retried, since the next deploy may know them.
func ExampleMux_Fallback() {
	mux := shareq.NewMux()
	mux.Fallback(shareq.HandlerFunc(func(_ context.Context, msg *shareq.Message) error {
		if msg.Kind == "fax.send" {
			return nil
		}
		return shareq.ErrUnknownKind
	}))

	fmt.Println(mux.Handle(context.Background(), &shareq.Message{Kind: "fax.send"}))
	fmt.Println(mux.Handle(context.Background(), &shareq.Message{Kind: "hologram.send"}))
	// Output:
	// <nil>
	// shareq: no handler for this kind
}

func ExampleInterrupted() {
	mux := shareq.NewMux()
	mux.Use(func(next shareq.Handler) shareq.Handler {
		return shareq.HandlerFunc(func(ctx context.Context, msg *shareq.Message) error {
			err := next.Handle(ctx, msg)
			if err != nil && !shareq.Interrupted(ctx) {
				fmt.Println("alert:", msg.ID)
			}
			return err
		})
	})
	SendEmail.Handle(mux, func(ctx context.Context, _ shareq.Job[Email]) error {
		<-ctx.Done()
		return ctx.Err()
	})

	for id, cause := range map[string]error{"deployed": shareq.ErrShutdown, "too slow": context.DeadlineExceeded} {
		ctx, cancel := context.WithCancelCause(context.Background())
		cancel(cause)
		_ = mux.Handle(ctx, &shareq.Message{ID: id, Kind: SendEmail.Kind(), Value: []byte("{}")})
	}
	// Output: alert: too slow
}

func ExampleMessage_IdempotencyKey() {
	enqueued := shareq.Message{ID: "welcome-17"}
	withoutID := shareq.Message{ID: "orders/3/1042", TopicID: "nH1cJ0pQTdWk3xYv8aRz2g"}

	fmt.Println(enqueued.IdempotencyKey())
	fmt.Println(withoutID.IdempotencyKey())
	// Output:
	// welcome-17
	// orders/3/1042@nH1cJ0pQTdWk3xYv8aRz2g
}
