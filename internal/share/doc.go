// Package share speaks Kafka's share protocol in explicit mode. It knows nothing
// of jobs.
//
// kgo's own share consumer accepts whatever is unfinished at the next poll, so a
// pool built on it must either risk records or wait for the slowest. A [Consumer]
// instead renews each [Lock] until it is told how to settle it, in any order and
// over any number of fetches. It delivers records still compressed, as a [Batch]
// that the caller opens when it has the memory.
//
// A consumer runs one heartbeat loop, one routing loop and one session per
// broker. A session has one request in flight and alone touches its lock tables;
// other goroutines reach it only through the atomic fields of a Lock.
package share
