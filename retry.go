package shareq

import (
	"math/rand/v2"
	"time"
)

// RetryPolicy says how often and how soon a failed job runs again. A zero field
// of a task's policy is taken from the worker's, and a zero field of that from
// the default: 20 attempts, Exponential(time.Second, 4*time.Hour), about a day in all.
type RetryPolicy struct {
	MaxAttempts int // the first run included, so 1 means no retry
	Backoff     Backoff
}

// Backoff returns the wait after the given attempt, counted from 1, failed with err.
type Backoff func(attempt int, err error) time.Duration

// Exponential waits first, then twice as long each time, up to limit. Each wait
// is shortened by up to a quarter at random, so that jobs which failed together
// do not return together. Durations under a millisecond count as one.
func Exponential(first, limit time.Duration) Backoff {
	first, limit = max(first, time.Millisecond), max(limit, time.Millisecond)
	return func(attempt int, _ error) time.Duration {
		wait := limit
		if doublings := max(attempt, 1) - 1; first <= limit>>doublings {
			wait = first << doublings
		}
		return wait - rand.N(wait/4)
	}
}
