package kafkatest

import "flag"

// RaiseParallelism is for a TestMain. Tests with a broker mostly wait, and one for each core
// would take many minutes. The command line, parsed later, can choose another number.
func RaiseParallelism() {
	if Real() { // one broker serves them all, on the same cores
		_ = flag.Set("test.parallel", "8")
	} else {
		_ = flag.Set("test.parallel", "32")
	}
}
