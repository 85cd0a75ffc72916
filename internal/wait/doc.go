// Package wait is the jobs that are in no share topic: their records, and the [Machine] that decides when
// each goes on. It touches neither Kafka nor the clock, and starts no goroutine. Package owner drives it.
//
// A wait is one record of a compacted topic, with the whole job in it. It has one of these conditions:
//
//	in the timers topic   a time (time.go), the end of a lease (lease.go), the end of a pause (orders.go)
//	in the gates topic    a permit (limit.go, unique.go, debounce.go), the members of a batch (batch.go)
//
// A wait whose condition holds is due. Its job is then written to the retry topic, and only after that is
// the wait's record deleted or marked. So a crash between two writes repeats a job, and loses none.
// Due jobs are sent about as fast as workers take them (pace.go). Verdicts and lapsed leases are sent at once.
//
// A gate is a rule and a key. A job passes one like this:
//
//  1. A worker writes the entry, and then acknowledges the job's record.
//  2. The owner writes the job to the retry topic with a permit, and then a mark that it is
//     sent. The entry stays, and counts against the limit.
//  3. The worker that is done with the permit writes what follows the job, then deletes the
//     entry or replaces it with its end time, and then acknowledges.
//
// So a permit lives as long as its job and needs no timeout. An entry's key is written once: a second
// write could come after the deletion, and the old mark would then keep the new entry from being sent.
package wait
