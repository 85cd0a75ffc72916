package kafkatest

import (
	"flag"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

// TuneTests is for a TestMain. Tests with a broker mostly wait, and one for each core
// would take many minutes. The command line, parsed later, can choose another number.
//
// They also leave much garbage beside a small heap, so it is collected less often.
// Benchmarks keep Go's default, since their figures must hold for users' programs.
func TuneTests() {
	if !slices.ContainsFunc(os.Args, func(arg string) bool { return strings.HasPrefix(arg, "-test.bench") }) {
		debug.SetGCPercent(400)
	}
	if Real() { // one broker serves them all, on the same cores
		_ = flag.Set("test.parallel", "8")
	} else {
		_ = flag.Set("test.parallel", "32")
	}
}

// Heavy skips a test that takes seconds of processor time, unless SHAREQ_TEST_HEAVY is set, as it is in CI.
func Heavy(t *testing.T) {
	t.Helper()
	if os.Getenv("SHAREQ_TEST_HEAVY") == "" {
		t.Skip("it is heavy; set SHAREQ_TEST_HEAVY=1 to run it")
	}
}
