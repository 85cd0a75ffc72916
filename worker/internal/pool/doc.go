// Package pool is the slots, the queues that share them, each queue's lists of jobs
// that are ready, and the memory budget. It knows neither Kafka nor what a job is.
//
// Each slot is a goroutine. One lock guards the queues, the lists and the counts, and no
// job runs under it. A [Budget] is only atomics.
package pool
