package bubble

import (
	"runtime"
	"sync"
	"testing"
	"time"
)

// With -race, this load kills a process that uses synctest.Test directly.
func TestTimersThatAreDueOnManyGoroutinesDoNotCrashTheRaceDetector(t *testing.T) {
	before := runtime.GOMAXPROCS(0)
	Test(t, func(*testing.T) {
		var goroutines sync.WaitGroup
		for range 8 {
			goroutines.Go(func() {
				for range 50_000 {
					<-time.After(0)
				}
			})
		}
		goroutines.Wait()
	})
	if after := runtime.GOMAXPROCS(0); after != before {
		t.Errorf("GOMAXPROCS is %d after the bubble, want %d", after, before)
	}
}
