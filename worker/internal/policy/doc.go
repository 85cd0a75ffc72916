// Package policy makes every decision about a job. [Policy.Step] takes the job's
// state and an event, and returns a [Decision]. [Policy.Plan] turns that into the
// writes that package claim carries out.
//
// It touches neither Kafka nor the clock, keeps no state and starts no goroutine.
package policy
