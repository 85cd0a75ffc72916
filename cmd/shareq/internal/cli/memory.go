package cli

import (
	"os"
	"runtime/debug"
)

// indexGCPercent suits a heap that is nearly all indexes without pointers, which are cheap to collect around.
const indexGCPercent = 15

// collectOften is for a command that keeps an inspector's indexes. It leaves a GOGC that the user has set.
func collectOften() (restore func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	before := debug.SetGCPercent(indexGCPercent)
	return func() { debug.SetGCPercent(before) }
}
