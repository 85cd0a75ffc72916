// Package timer keeps durable timers in a compacted topic. A [Writer] sets them.
// Owners share the topic's partitions, as package partlog arranges; an [Owner]
// produces each due timer's record to a target topic and then writes the timer's
// tombstone. So a timer fires at least once, and never before its time by the
// owner's clock, unless its [Orders] release it.
//
// Each owned partition has one goroutine that starts the firing of its due timers,
// and one for each schedule that it runs. A timer that is being fired has none: the
// goroutines of partlog's writers take it from one write to the next. These and
// partlog's followers share a partition's index and cache under its lock.
package timer
