// Package policy makes every decision about a job. [Policy.Step] takes the job's
// state and an event, and returns a [Decision] for package claim to carry out.
//
// It touches neither Kafka nor the clock, keeps no state and starts no goroutine.
package policy
