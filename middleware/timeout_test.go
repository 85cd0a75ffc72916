package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/runctx"
	"github.com/shareq-go/shareq/middleware"
)

type watcher struct{ reports atomic.Int32 }

func (w *watcher) Overdue() { w.reports.Add(1) }

func (w *watcher) MaxSnooze() time.Duration { return 0 }
func (w *watcher) Interruption() error      { return nil }
func (w *watcher) Group() string            { return "" }

func deriving(derive func(context.Context) (context.Context, context.CancelFunc)) shareq.Middleware {
	return func(next shareq.Handler) shareq.Handler {
		return shareq.HandlerFunc(func(ctx context.Context, msg *shareq.Message) error {
			ctx, cancel := derive(ctx)
			defer cancel()
			return next.Handle(ctx, msg)
		})
	}
}

func timeouts(all ...time.Duration) []shareq.Middleware {
	var wrappers []shareq.Middleware
	for _, d := range all {
		wrappers = append(wrappers, middleware.Timeout(d))
	}
	return wrappers
}

func TestTheInnermostTimeoutCounts(t *testing.T) {
	for _, all := range [][]time.Duration{
		{time.Minute}, {time.Minute, time.Second}, {time.Minute, time.Hour}, {0, time.Hour}, {time.Second, time.Minute, time.Hour}, {time.Second, 0, time.Hour},
	} {
		bubble.Test(t, func(t *testing.T) {
			want, start, w := all[len(all)-1], time.Now(), new(watcher)
			err := chain(func(ctx context.Context, _ *shareq.Message) error {
				if deadline, _ := ctx.Deadline(); deadline.Sub(start) != want {
					t.Errorf("%v: the deadline is in %v", all, deadline.Sub(start))
				}
				time.Sleep(want - 1)
				synctest.Wait()
				if ctx.Err() != nil || w.reports.Load() != 0 {
					t.Errorf("%v: ended or reported early", all)
				}
				time.Sleep(time.Minute) // ignoring the context
				if w.reports.Load() != 1 {
					t.Errorf("%v: reported as overdue %d times", all, w.reports.Load())
				}
				return ctx.Err()
			}, timeouts(all...)...).Handle(context.WithValue(t.Context(), runctx.Key{}, w), &shareq.Message{})
			if text := fmt.Sprintf("timed out after %v: context deadline exceeded", want); !errors.Is(err, context.DeadlineExceeded) || err.Error() != text {
				t.Errorf("%v: got %v, want %s", all, err, text)
			}
			if took := time.Since(start); took != want-1+time.Minute {
				t.Errorf("%v: returned after %v, not with the handler", all, took)
			}
		})
	}
}

func TestTheWorkersCancellationGetsThroughTimeouts(t *testing.T) {
	for _, all := range [][]time.Duration{{time.Hour}, {time.Second, time.Hour}, {time.Second, 0}, {time.Hour, time.Hour}} {
		bubble.Test(t, func(t *testing.T) {
			w := new(watcher)
			ctx, cancel := context.WithCancelCause(context.WithValue(t.Context(), runctx.Key{}, w))
			err := chain(func(ctx context.Context, _ *shareq.Message) error {
				if _, has := ctx.Deadline(); has != (all[len(all)-1] > 0) {
					t.Errorf("%v: has a deadline: %v", all, has)
				}
				time.Sleep(time.Minute)
				cancel(shareq.ErrLockLost)
				cause := context.Cause(ctx)
				time.Sleep(2 * time.Hour)
				return cause
			}, timeouts(all...)...).Handle(ctx, &shareq.Message{})
			if fmt.Sprint(err) != shareq.ErrLockLost.Error() || w.reports.Load() != 0 {
				t.Errorf("%v: got %v and %d reports", all, err, w.reports.Load())
			}
		})
	}
}

func TestALongerTimeoutKeepsWhatOtherMiddlewareAdded(t *testing.T) {
	type key struct{}
	for _, c := range []struct {
		derive func(context.Context) (context.Context, context.CancelFunc)
		ends   time.Duration
		cause  error
	}{
		{context.WithCancel, time.Hour, context.DeadlineExceeded},
		{func(ctx context.Context) (context.Context, context.CancelFunc) {
			return context.WithTimeout(ctx, time.Second)
		}, time.Second, context.DeadlineExceeded},
		{func(ctx context.Context) (context.Context, context.CancelFunc) {
			ctx, cancel := context.WithCancelCause(ctx)
			time.AfterFunc(time.Second, func() { cancel(errBoom) })
			return ctx, func() {}
		}, time.Second, errBoom},
	} {
		bubble.Test(t, func(t *testing.T) {
			start := time.Now()
			between := deriving(func(ctx context.Context) (context.Context, context.CancelFunc) {
				return c.derive(context.WithValue(ctx, key{}, "kept"))
			})
			_ = chain(func(ctx context.Context, _ *shareq.Message) error {
				<-ctx.Done()
				if ctx.Value(key{}) != "kept" || time.Since(start) != c.ends || !errors.Is(context.Cause(ctx), c.cause) {
					t.Errorf("value %v, ended after %v by %v; want %v by %v", ctx.Value(key{}), time.Since(start), context.Cause(ctx), c.ends, c.cause)
				}
				return nil
			}, middleware.Timeout(time.Minute), between, middleware.Timeout(time.Hour)).Handle(t.Context(), &shareq.Message{})
		})
	}
}

func TestALateResultStands(t *testing.T) {
	for _, result := range []error{nil, shareq.Permanent(errBoom), shareq.Snooze(time.Hour)} {
		bubble.Test(t, func(t *testing.T) {
			err := chain(func(ctx context.Context, _ *shareq.Message) error {
				<-ctx.Done()
				return result
			}, middleware.Timeout(time.Second)).Handle(t.Context(), &shareq.Message{})
			if !errors.Is(err, result) {
				t.Errorf("%v became %v", result, err)
			}
		})
	}
}

func TestAJobInTimeIsNeverReported(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		w := new(watcher)
		err := chain(succeed, timeouts(time.Second, time.Minute)...).Handle(context.WithValue(t.Context(), runctx.Key{}, w), &shareq.Message{})
		time.Sleep(time.Hour)
		if err != nil || w.reports.Load() != 0 {
			t.Errorf("got %v and %d reports", err, w.reports.Load())
		}
	})
}
