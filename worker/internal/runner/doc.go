// Package runner works one queue in a pool: it fetches records, gives them to slots,
// and reports what happens to each job to its claim. It decides no job's fate.
//
// Beside the consumers and the owners of timers and gates, a runner has a few goroutines. The intake
// alone opens batches. The monitor alone times running jobs and gives suspects their
// turns. The others read emptied jobs again, read the ends of the logs and the group's
// progress, watch retention, and log problems. Handlers run on the pool's goroutines, and each job of a bulk
// handler passes through its middleware, if it has any, on one of its own. The monitor and the
// drain reach a running job only under its slot's lock.
package runner
