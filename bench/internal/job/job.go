// Package job is what the benchmark and its worker processes say to each other.
package job

import (
	"strconv"
	"time"
)

// Kind names the one task.
const Kind = "bench"

// Args is about 100 bytes as JSON.
type Args struct {
	Seq         int    `json:"seq"`
	SleepMillis int    `json:"sleep_ms"`
	SentAt      int64  `json:"sent_at"` // Unix nanoseconds, or 0 if the wait is not measured
	To          string `json:"to"`
}

// New returns the job with the given number.
func New(seq int, sleep time.Duration) Args {
	scrambled := uint64(seq+1) * 0x9e3779b97f4a7c15 // or batches would compress to nothing
	return Args{Seq: seq, SleepMillis: int(sleep.Milliseconds()), To: "customer-" + strconv.FormatUint(scrambled, 10) + "@notifications.example.com"}
}

// Kind is how River finds the handler.
func (Args) Kind() string { return Kind }

// Spec is a worker process's one argument, as JSON.
type Spec struct {
	Address      string
	Topic, Group string
	Slots        int
	PollRecords  int    // of a plain Kafka consumer
	Timed        bool   // jobs carry SentAt
	Limited      bool   // shareq's task has a concurrency limit that does not bind
	Profile      string // the path that profiles begin with
}

// Sample is a worker's totals so far. A worker prints one as a line of JSON when
// its first job starts, and then one for each line that it reads.
type Sample struct {
	At          int64 // Unix nanoseconds
	Confirmed   int64 // jobs that the server has recorded as done
	Busy        time.Duration
	Allocations uint64
	Waits       []time.Duration // from enqueue to start, of the jobs since the sample before
}
