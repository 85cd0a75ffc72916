// Package idle is how goroutines sleep and wake. The periodic work of an idle process happens together. Waking a
// process costs several times as much as a small request, and each queue has a few a second.
package idle

import "time"

// Pause returns the time until the clock's next multiple of period. It skips one that is
// within a tenth of period, since the last pause may have ended a little early.
func Pause(period time.Duration) time.Duration {
	now := time.Now()
	return now.Add(period + period/10).Truncate(period).Sub(now)
}
