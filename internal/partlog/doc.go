// Package partlog is a compacted topic whose partitions have one owner each. It
// knows nothing of what the records mean.
//
// A [Writer] has one goroutine while it has work. That goroutine builds the
// records, hands them to kgo and makes every call of Done.
package partlog
