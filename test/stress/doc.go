// Package stress measures worker processes under stress: large and failing jobs,
// hot partitions, kills and deploys. It has only benchmarks, which need Linux and a
// real Kafka, and which keep the broker's default group settings unless they say so:
//
//	SHAREQ_TEST_BROKERS=$(scripts/kafka up) go test ./test/stress -bench .
//
// Each benchmark runs once and reports its own figures. It fails if a job is lost or
// an exact count is wrong, never on a size or a time. The flag -patience bounds each wait.
//
// A worker process, where there is one, is the test binary itself. It writes what it starts and finishes
// to its standard output, which one goroutine for each process copies into the
// ledger. All else belongs to the benchmark's goroutine.
package stress
