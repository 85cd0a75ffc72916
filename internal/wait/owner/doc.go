// Package owner drives the machines of package wait, one for each partition that package partlog gives it.
// A worker has one [Owner] for each of the two topics, and one [Pacer] for both.
//
// Each owned partition has a goroutine that has its machine decide, reads the records of the steps, and starts
// their plans. A plan that is under way has none: the goroutines of partlog's writers take it from one write to the
// next. Others write the partition's marks and snapshots, run its schedules, and move an ordered queue to its gates.
// They share the machine under the partition's lock, which is taken before the cache's and the pacer's.
package owner
