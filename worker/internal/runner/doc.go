// Package runner works one queue in a pool: it fetches records, gives them to slots,
// and reports what happens to each job to its claim. It decides no job's fate.
//
// Beside the consumers and the timers' owner, a runner has four goroutines. The intake
// alone opens batches. The monitor alone times running jobs and gives suspects their
// turns. One more reads the ends of the logs, and one logs problems. Handlers run on
// the pool's goroutines, and the monitor and the drain reach a running job only under
// its slot's lock.
package runner
