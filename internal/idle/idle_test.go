package idle_test

import (
	"testing"
	"time"

	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/idle"
)

func TestPausesEndOnWholePeriods(t *testing.T) {
	const ms = time.Millisecond
	for phase, want := range map[time.Duration]time.Duration{0: 1000 * ms, 2 * ms: 998 * ms, 600 * ms: 400 * ms, 999 * ms: 1001 * ms} {
		bubble.Test(t, func(t *testing.T) { // whose clock starts at midnight
			time.Sleep(phase)
			if got := idle.Pause(time.Second); got != want {
				t.Errorf("%v into a second, the pause is %v; want %v", phase, got, want)
			}
		})
	}
}
