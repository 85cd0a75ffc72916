package middleware

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/url"
	"sync"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/runctx"
)

const markTimeout = 5 * time.Second

// A DoneStore remembers which jobs have succeeded. A key is "queue/kind/id", with
// the kind escaped as in a URL's path and [shareq.Message.IdempotencyKey] as the id.
// For a group that is not named after its queue, the escaped group and a colon come first.
type DoneStore interface {
	IsDone(ctx context.Context, key string) (bool, error)
	MarkDone(ctx context.Context, key string) error
}

// SkipDone lets a job succeed without running if one with its queue, kind and id
// has succeeded before in its group, and snoozes it while such a job is running in this process.
// Duplicates become rare, not impossible: a process can die between the work and
// the mark, and two processes can start the same id at once.
//
// If the store cannot be read, the attempt fails. If it cannot be written, the job
// has succeeded all the same, and the logger (nil is [slog.Default]) gets a warning.
func SkipDone(store DoneStore, logger *slog.Logger) shareq.Middleware {
	var running sync.Map // key to start time
	return func(next shareq.Handler) shareq.Handler {
		return shareq.HandlerFunc(func(ctx context.Context, msg *shareq.Message) error {
			key := doneKey(ctx, msg)
			if start, busy := running.LoadOrStore(key, time.Now()); busy {
				wait := max(time.Second, time.Since(start.(time.Time))) // so the waits double
				return shareq.Snooze(runctx.CapSnooze(ctx, wait))
			}
			defer running.Delete(key)

			done, err := store.IsDone(ctx, key)
			if err != nil {
				return fmt.Errorf("ask whether the job is done: %w", err)
			}
			if done {
				runctx.ReportAlreadyDone(ctx)
				return nil
			}
			if err := next.Handle(ctx, msg); err != nil {
				return err
			}
			// A job that finished after it was cancelled is the likeliest to come again.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), markTimeout)
			defer cancel()
			if err := store.MarkDone(ctx, key); err != nil {
				cmp.Or(logger, slog.Default()).LogAttrs(ctx, slog.LevelWarn, "job succeeded but could not be marked as done",
					append(jobAttrs(msg), slog.Any("error", err))...)
			}
			return nil
		})
	}
}

// doneKey keeps groups apart, since each must run every job of the queue.
func doneKey(ctx context.Context, msg *shareq.Message) string {
	key := msg.Queue + "/" + url.PathEscape(msg.Kind) + "/" + msg.IdempotencyKey()
	if group := runctx.Group(ctx); group != "" && group != msg.Queue {
		return url.PathEscape(group) + ":" + key
	}
	return key
}

// NewMemoryStore returns a store of the last capacity jobs that succeeded in this
// process. It panics if capacity is less than 1.
func NewMemoryStore(capacity int) DoneStore {
	mustBePositive("capacity", capacity)
	return &memoryStore{done: newRecent[[sha256.Size]byte, struct{}](capacity)}
}

// memoryStore keeps digests, so that its size does not depend on the ids.
type memoryStore struct {
	mu   sync.Mutex
	done *recent[[sha256.Size]byte, struct{}]
}

func (s *memoryStore) IsDone(_ context.Context, key string) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.done.has(sha256.Sum256([]byte(key))), nil
}

func (s *memoryStore) MarkDone(_ context.Context, key string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.done.put(sha256.Sum256([]byte(key)), struct{}{})
	return nil
}
