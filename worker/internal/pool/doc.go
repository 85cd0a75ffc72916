// Package pool is the slots, the lists of jobs that are ready for one, and the
// memory budget. It knows neither Kafka nor what a job is.
//
// Each slot is a goroutine. One lock guards the lists and the counts, and no
// job runs under it. A [Budget] is only atomics.
package pool
