package middleware_test

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/middleware"
)

type logbook struct {
	strings.Builder
	logger *slog.Logger
}

func newLogbook() *logbook {
	b := new(logbook)
	b.logger = slog.New(slog.NewTextHandler(b, &slog.HandlerOptions{Level: slog.LevelDebug, ReplaceAttr: without("time")}))
	return b
}

func TestLog(t *testing.T) {
	const job = ` queue=mail job.id="a\nb" job.kind=send job.attempt=2 duration=1s`
	for _, c := range []struct {
		err, cause  error
		maxAttempts int
		want        string
	}{
		{nil, nil, 3, `level=INFO msg="job succeeded"` + job},
		{nil, shareq.ErrShutdown, 3, `level=INFO msg="job succeeded"` + job},
		{errBoom, nil, 3, `level=WARN msg="job failed"` + job + ` error=boom`},
		{errBoom, nil, 2, `level=ERROR msg="job failed"` + job + ` error=boom`},
		{errBoom, context.DeadlineExceeded, 3, `level=WARN msg="job failed"` + job + ` error=boom`},
		{shareq.RetryAfter(errBoom, time.Hour), nil, 3, `level=WARN msg="job failed"` + job + ` wait=1h0m0s error=boom`},
		{shareq.Permanent(errBoom), nil, 3, `level=ERROR msg="job rejected"` + job + ` error=boom`},
		{shareq.Snooze(time.Minute), nil, 2, `level=DEBUG msg="job snoozed"` + job + ` wait=1m0s`},
		{errBoom, shareq.ErrShutdown, 2, `level=INFO msg="job interrupted"` + job + ` cause="shareq: the worker is shutting down"`},
		{errBoom, shareq.ErrLockLost, 2, `level=INFO msg="job interrupted"` + job + ` cause="shareq: the worker lost its lock on the job"`},
	} {
		bubble.Test(t, func(t *testing.T) {
			book := newLogbook()
			ctx, cancel := context.WithCancelCause(t.Context())
			defer cancel(nil)
			secret := []byte("secret")
			err := chain(func(context.Context, *shareq.Message) error {
				time.Sleep(time.Second)
				if c.cause != nil {
					cancel(c.cause)
				}
				return c.err
			}, middleware.Log(book.logger)).Handle(ctx, &shareq.Message{
				Queue: "mail", Kind: "send", ID: "a\nb", Attempt: 2, MaxAttempts: c.maxAttempts,
				Key: secret, Value: secret, Headers: []kgo.RecordHeader{{Key: "token", Value: secret}},
			})
			if got := book.String(); got != c.want+"\n" || !errors.Is(err, c.err) {
				t.Errorf("returned %v and logged\n%swant\n%s", err, got, c.want)
			}
		})
	}
}

func TestLogSurvivesUnrulyHandlers(t *testing.T) {
	for name, handle := range map[string]shareq.HandlerFunc{
		"a panic":     func(context.Context, *shareq.Message) error { panic("boom") },
		"a typed nil": func(context.Context, *shareq.Message) error { return (*fs.PathError)(nil) },
		"a long text": func(context.Context, *shareq.Message) error { return errors.New(strings.Repeat("x", 1<<20)) },
	} {
		book := newLogbook()
		runAlone(t.Context(), chain(handle, middleware.Log(book.logger)), &shareq.Message{})
		if got := book.String(); !strings.Contains(got, `msg="job failed"`) || len(got) > 3000 {
			t.Errorf("%s logged %.200q", name, got)
		}
	}
}
