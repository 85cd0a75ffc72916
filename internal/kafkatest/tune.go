package kafkatest

import (
	"flag"
	"runtime/debug"
)

// TuneTests is for a TestMain. Tests with a broker mostly wait, and one for each core
// would take many minutes. The command line, parsed later, can choose another number.
//
// They also leave much garbage beside a small heap, so it is collected less often.
func TuneTests() {
	debug.SetGCPercent(400)
	if Real() { // one broker serves them all, on the same cores
		_ = flag.Set("test.parallel", "8")
	} else {
		_ = flag.Set("test.parallel", "32")
	}
}
