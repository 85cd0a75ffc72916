package shareq_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
)

func ignore[T any](context.Context, shareq.Job[T]) error { return nil }

func TestMuxOrdersMiddlewareAndDispatchesByKind(t *testing.T) {
	var calls []string
	named := func(name string) shareq.Middleware {
		return func(next shareq.Handler) shareq.Handler {
			return shareq.HandlerFunc(func(ctx context.Context, msg *shareq.Message) error {
				calls = append(calls, name)
				return next.Handle(ctx, msg)
			})
		}
	}
	handle := func(_ context.Context, job shareq.Job[string]) error {
		calls = append(calls, job.ID+"="+job.Args)
		return nil
	}
	var mux shareq.Mux
	mux.Use(named("a"), named("b"))
	shareq.NewTask[string](" greet\n").Handle(&mux, handle, named("d"), named("e"))
	shareq.NewTask[string](shareq.NoKind).Handle(&mux, handle)
	mux.Use(named("c"))

	for kind, want := range map[string]string{"greet": "a b c d e 7=hi", "": "a b c 7=hi", "new\xff": "a b c"} {
		calls = nil
		err := mux.Handle(t.Context(), &shareq.Message{ID: "7", Kind: kind, Value: []byte(`"hi"`)})
		checkEqual(t, want, strings.Join(calls, " "))
		checkEqual(t, kind == "new\xff", errors.Is(err, shareq.ErrUnknownKind))
	}
}

func TestAnUnknownKindIsRetried(t *testing.T) {
	err := shareq.NewMux().Handle(t.Context(), &shareq.Message{Kind: "new\xff"})
	checkError(t, err, `"new\xff"`)
	outcome, _ := shareq.OutcomeOf(err)
	checkEqual(t, shareq.Failed, outcome)
}

func TestBadRegistrationsPanic(t *testing.T) {
	mux := shareq.NewMux()
	shareq.NewTask[int]("a").Handle(mux, ignore)
	checkPanic(t, `kind "a" already has a handler`, func() { shareq.NewTask[string]("a").Handle(mux, ignore) })
	checkPanic(t, "longer than 255 bytes", func() { shareq.NewTask[int](strings.Repeat("k", 256)) })
}

func TestHeaderIsTheLastOfItsName(t *testing.T) {
	msg := shareq.Message{Headers: []kgo.RecordHeader{{Key: "a", Value: []byte("1")}, {Key: "a", Value: []byte("2")}}}
	checkEqual(t, []string{"2", ""}, []string{msg.Header("a"), msg.Header("b")})
}
