package middleware

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/middleware/internal/attempt"
)

// Log writes a line when an attempt ends: at Debug for a snooze, Info for a success
// or a run that the worker interrupted, Warn for a failure that will be retried and
// Error for one that will not. A job's value, key and headers are never logged.
// A nil logger is [slog.Default].
func Log(logger *slog.Logger) shareq.Middleware {
	return func(next shareq.Handler) shareq.Handler {
		return shareq.HandlerFunc(func(ctx context.Context, msg *shareq.Message) error {
			start := time.Now()
			return attempt.Observe(ctx, next, msg, func(ending attempt.Ending) {
				logEnding(ctx, cmp.Or(logger, slog.Default()), msg, ending, time.Since(start))
			})
		})
	}
}

func logEnding(ctx context.Context, logger *slog.Logger, msg *shareq.Message, ending attempt.Ending, took time.Duration) {
	level := levelOf(msg, ending)
	if !logger.Enabled(ctx, level) {
		return
	}
	attrs := append(jobAttrs(msg), slog.Duration("duration", took))
	if ending.Wait > 0 {
		attrs = append(attrs, slog.Duration("wait", ending.Wait))
	}
	switch {
	case ending.Interrupted:
		attrs = append(attrs, slog.String("cause", ending.Text()))
	case ending.IsFailure():
		attrs = append(attrs, slog.String("error", ending.Text()))
	}
	logger.LogAttrs(ctx, level, "job "+ending.Name(), attrs...)
}

func levelOf(msg *shareq.Message, ending attempt.Ending) slog.Level {
	switch {
	case ending.Interrupted || ending.Outcome == shareq.Succeeded:
		return slog.LevelInfo
	case ending.Outcome == shareq.Snoozed:
		return slog.LevelDebug
	case ending.Outcome == shareq.Failed && msg.Attempt < msg.MaxAttempts:
		return slog.LevelWarn
	}
	return slog.LevelError
}

func jobAttrs(msg *shareq.Message) []slog.Attr {
	return []slog.Attr{
		slog.String("queue", msg.Queue), slog.Group("job", "id", msg.ID, "kind", msg.Kind, "attempt", msg.Attempt),
	}
}
