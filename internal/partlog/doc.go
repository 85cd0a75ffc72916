// Package partlog is a compacted topic whose partitions have one owner each. It
// knows nothing of what the records mean.
//
// An [Owner] takes partitions through a consumer group. For each it keeps a [State]
// up to date: it reads the partition from its start or a snapshot, and then follows it. The
// state decides what to do in [Partition.AtEnd], so that it has seen every write
// that was confirmed before. Two owners can overlap for a moment after a fault.
//
// The goroutines of an owner are:
//
//   - That of [Owner.Run], which hears of the group's errors, and leaves the group.
//   - kgo's, which starts and stops partitions as the group rebalances.
//   - The watcher, which follows the topics' metadata: leaders, new partitions, deletion.
//   - The reviewer, which calls Config.Review.
//   - Those of a tail.Follower, which call State.Apply.
//   - One for each partition, in State.Restore and then State.Run.
//
// A state's own lock is taken after all others.
//
// A [Writer] has one goroutine while it has work. That goroutine builds the
// records, hands them to kgo and makes every call of Done.
package partlog
