package timer

import (
	"log/slog"
	"sync"
	"time"
)

// trouble is the last error of something that is retried. It logs only the first of a run.
type trouble struct {
	log *slog.Logger

	mu    sync.Mutex
	err   error
	until time.Time // zero if the error stays until it is cleared
}

// set records an error, or clears it with nil.
func (t *trouble) set(err error) { t.record(err, time.Time{}) }

// setFor records an error that clears itself.
func (t *trouble) setFor(err error, d time.Duration) { t.record(err, time.Now().Add(d)) }

func (t *trouble) record(err error, until time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil && t.current() == nil {
		t.log.Warn("timers are held up; trying again", "error", err)
	}
	t.err, t.until = err, until
}

func (t *trouble) get() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.current()
}

func (t *trouble) current() error {
	if !t.until.IsZero() && time.Now().After(t.until) {
		return nil
	}
	return t.err
}
