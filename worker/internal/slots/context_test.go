package slots

import (
	"context"
	"errors"
	"testing"

	"github.com/shareq-go/shareq"
)

func TestARunsContextEndsAlikeWheneverItIsFirstLookedAt(t *testing.T) {
	type key struct{}
	for _, early := range []bool{true, false} {
		for cause, end := range map[error]func(*handlerRun){
			context.Canceled:   func(r *handlerRun) { _ = r.end() },
			shareq.ErrShutdown: func(r *handlerRun) { r.interrupt(shareq.ErrShutdown); r.interrupt(shareq.ErrLockLost); _ = r.end() },
		} {
			r := &handlerRun{slot: new(slot), runSettings: &runSettings{values: context.WithValue(context.Background(), key{}, "kept")}}
			contexts := []context.Context{r}
			if early {
				child, cancel := context.WithCancel(r)
				defer cancel()
				if contexts = append(contexts, child); child.Err() != nil {
					t.Fatal("the context has ended before the run")
				}
			}
			end(r)
			for _, ctx := range contexts {
				select {
				case <-ctx.Done():
				default:
					t.Errorf("looked at early: %t; the context goes on after %v", early, cause)
				}
				if got := context.Cause(ctx); !errors.Is(got, cause) || !errors.Is(ctx.Err(), context.Canceled) || ctx.Value(key{}) != "kept" {
					t.Errorf("looked at early: %t; the cause is %v, want %v; the value is %v", early, got, cause, ctx.Value(key{}))
				}
			}
		}
	}
}
