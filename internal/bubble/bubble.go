// Package bubble runs the project's tests of fake time.
package bubble

import (
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
)

var (
	mu      sync.Mutex
	running int // bubbles, which parallel tests overlap
	threads int // GOMAXPROCS before the first of them
)

// Test is [synctest.Test] on one thread.
//
// Go 1.26 gives all timers of a bubble one context in the race detector, and runs a
// timer that is already due on the goroutine that uses it. Two threads that do so at
// once corrupt the context, and the test binary dies in ThreadSanitizer.
func Test(t *testing.T, f func(*testing.T)) {
	t.Helper()
	enter()
	defer leave()
	synctest.Test(t, f)
}

func enter() {
	mu.Lock()
	defer mu.Unlock()
	if running == 0 {
		threads = runtime.GOMAXPROCS(1)
	}
	running++
}

func leave() {
	mu.Lock()
	defer mu.Unlock()
	running--
	if running == 0 {
		runtime.GOMAXPROCS(threads)
	}
}
