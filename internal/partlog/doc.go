// Package partlog is a compacted topic whose partitions have one owner each. It
// knows nothing of what the records mean.
//
// An [Owner] takes partitions through a consumer group. For each it keeps a [State]
// up to date: it reads the partition from its start, and then follows its tail. The
// state decides what to do in [Partition.AtEnd], so that it has seen every write
// that was confirmed before. Two owners can overlap for a moment after a fault.
//
// The goroutines of an owner are:
//
//   - That of [Owner.Run], which hears of the group's errors, and leaves the group.
//   - kgo's, which starts and stops partitions as the group rebalances.
//   - The watcher, which follows the topics' metadata: leaders, new partitions, deletion.
//   - The reviewer, which calls Config.Review.
//   - A follower for each broker, which fetches that broker's partitions and calls
//     State.Apply. One batch is decoded at a time, over all goroutines.
//   - One for each partition, in State.Run.
//
// Locks are taken in this order: Owner.mu or Owner.decoding, Partition.mu, the state's own.
//
// A [Writer] has one goroutine while it has work. That goroutine builds the
// records, hands them to kgo and makes every call of Done.
package partlog
