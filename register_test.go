package shareq_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/registry"
)

func failWith(text string) shareq.HandlerFunc {
	return func(context.Context, *shareq.Message) error { return errors.New(text) }
}

func TestTheFallbackGetsOnlyKindsWithoutAHandler(t *testing.T) {
	mux := shareq.NewMux()
	mux.Use(func(next shareq.Handler) shareq.Handler {
		return shareq.HandlerFunc(func(ctx context.Context, msg *shareq.Message) error {
			return errors.New("wrapped " + next.Handle(ctx, msg).Error())
		})
	})
	mux.Fallback(failWith("fallback"))
	mux.Register(" plain\n", failWith("plain"), shareq.WithRetry(shareq.RetryPolicy{MaxAttempts: 3}))
	for kind, want := range map[string]string{"plain": "wrapped plain", "other": "wrapped fallback", shareq.NoKind: "wrapped fallback"} {
		checkError(t, mux.Handle(t.Context(), &shareq.Message{Kind: kind}), want)
	}
	checkEqual(t, map[string]*registry.Kind{"plain": {MaxAttempts: 3}}, registry.Of(mux).Kinds)
}

func TestABadRegistrationPanics(t *testing.T) {
	mux, h := shareq.NewMux(), failWith("")
	shipOrder.Handle(mux, func(context.Context, shareq.Job[order]) error { return nil })
	mux.Fallback(h)
	checkPanic(t, "already has a handler", func() { mux.Register(shipOrder.Kind(), h) })
	checkPanic(t, "longer than 255", func() { mux.Register(strings.Repeat("k", 256), h) })
	checkPanic(t, "takes no codec", func() { mux.Register("k", h, protobuf) })
	checkPanic(t, "is nil", func() { mux.Register("k", nil) })
	checkPanic(t, "is nil", func() { mux.Fallback(nil) })
	checkPanic(t, "already has a fallback", func() { mux.Fallback(h) })
}
