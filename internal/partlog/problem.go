package partlog

import (
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/shareq-go/shareq/internal/kafkalog"
)

// RetryPause is the time between tries of something that keeps failing.
const RetryPause = time.Second

// ErrNeedsRestart marks a problem that lasts until the process is restarted.
var ErrNeedsRestart = errors.New("restart the worker")

// problem is the last error of something that is retried. It logs only the first of a run.
type problem struct {
	log *slog.Logger

	mu      sync.Mutex
	err     error
	until   time.Time // zero if the error stays until it is cleared
	failing time.Time // when failed was first called since the last set(nil)
}

// set records an error, or clears it with nil.
func (p *problem) set(err error) { p.record(err, time.Time{}) }

// setFor records an error that clears itself.
func (p *problem) setFor(err error, d time.Duration) { p.record(err, time.Now().Add(d)) }

// failed records a failed read and returns how long to wait before the next. A
// retriable error is no problem for its first second: most likely a leader has moved.
func (p *problem) failed(err error) time.Duration {
	p.mu.Lock()
	if p.failing.IsZero() {
		p.failing = time.Now()
	}
	recent := time.Since(p.failing) < RetryPause
	p.mu.Unlock()
	if recent && kafkalog.Retriable(err) {
		return metadataAge
	}
	p.set(err)
	return RetryPause
}

func (p *problem) record(err error, until time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case err == nil:
		p.failing = time.Time{}
	case errors.Is(err, ErrNeedsRestart):
		if !errors.Is(p.err, ErrNeedsRestart) {
			p.log.Error("a topic's owner cannot go on", "error", err)
		}
	case p.current() == nil:
		p.log.Warn("a topic's owner is held up; trying again", "error", err)
	}
	p.err, p.until = err, until
}

func (p *problem) get() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current()
}

func (p *problem) current() error {
	if !p.until.IsZero() && time.Now().After(p.until) {
		return nil
	}
	return p.err
}
