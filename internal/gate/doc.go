// Package gate enforces the rules that hold across all workers. A gate is a rule and a key.
// Jobs wait at it as entries in a compacted topic, whose owner lets them through:
//
//  1. A worker writes the entry, which has the whole job, and then acknowledges the job's record.
//  2. The owner writes the job to the retry topic with a permit, and then a mark that it is
//     sent. The entry stays, and counts against the limit.
//  3. The worker that is done with the permit writes what follows the job, then deletes the
//     entry or replaces it with its end time, and then acknowledges.
//
// So a permit lives as long as its job and needs no timeout. A crash between two writes
// repeats a job and loses none. An entry's key is written once: a second write could come after
// the deletion, and the old mark would then keep the new entry from being sent.
//
// A batch is a gate too. Its callback waits there as an entry, until a record for each member
// says how that has ended.
//
// A [machine] makes all decisions of one partition. It touches neither Kafka nor the clock.
//
// Beside those of package partlog, each owned partition has a goroutine that carries out its
// machine's steps, one that writes marks, and for an ordered queue one that moves the queue's
// records to their gates. They share the machine under the partition's lock, which is taken
// before the cache's. One goroutine of the [Owner] follows the groups' progress.
package gate
