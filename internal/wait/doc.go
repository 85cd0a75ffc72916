// Package wait is the jobs that are in no share topic: their records, and the [Machine] that decides when
// each goes on. It touches neither Kafka nor the clock, and starts no goroutine. Package owner drives it.
//
// A wait is one record of a compacted topic, with the whole job in it. It has one of these conditions:
//
//	in the timers topic   a time (time.go), the end of a lease (lease.go), the end of a pause (orders.go),
//	                      the next tick of a stored schedule (stored.go)
//	in the gates topic    a permit (limit.go, unique.go, debounce.go), the members of a batch (batch.go),
//	                      a turn in a fair queue (fair.go)
//
// A job with steps has a home in the gates topic instead (homes.go), and stays there until its end.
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
//
// A job with steps runs like this:
//
//  1. A worker writes its arrival, and then acknowledges its record.
//  2. Whenever it is due, the owner writes a copy to the retry topic, with a ticket for its next run.
//  3. A worker adds what the ticket names to the job's journal (update.go), writes a bid, and reads the log back
//     from the ticket's offset (bids.go). Only the first bid for a run acts, so a copy that is doubled or stale does no harm.
//  4. That worker writes a small record for each step, and the whole job with each renewal of its lease and with its wait.
//  5. Before it starts children or ends the job, it stores that decision in its lease. So the worker that
//     takes over after a crash does the same. The job's last record is its end, which the home remembers for a while.
package wait
