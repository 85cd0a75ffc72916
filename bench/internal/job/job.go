// Package job is what the benchmark and its worker processes say to each other.
package job

import (
	"errors"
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

// Feature is what a workload's jobs use beyond the plain path.
type Feature string

// The features. River and Asynq work plain jobs where they lack one.
const (
	Limit    Feature = "limit"     // a concurrency limit that does not bind
	Fair     Feature = "fair"      // a fair queue, whose jobs have tenants
	Raw      Feature = "raw"       // bytes, handled many at a time
	FailOnce Feature = "fail-once" // the first attempt fails
	Delay    Feature = "delay"
	Unique   Feature = "unique" // each job with a key of its own
	Status   Feature = "status"
	Steps    Feature = "steps"  // three that do nothing
	Signal   Feature = "signal" // a wait for one, whose value is the Args that are timed
	Sleep    Feature = "sleep"  // a step, and a sleep of a day
)

// HasSteps reports whether shareq's task is declared with them.
func (f Feature) HasSteps() bool { return f == Steps || f == Signal || f == Sleep }

// IsNew reports whether shareq's last release lacks the feature, so that no baseline can take part.
func (f Feature) IsNew() bool { return f.HasSteps() || f == Fair }

// SignalName is that of [Signal].
const SignalName = "go"

// StepNames is those of [Steps].
var StepNames = [...]string{"reserve", "charge", "ship"}

// Backoff is the wait after a failure.
const Backoff = 2 * time.Second

// ErrFirstAttempt is the failure of [FailOnce].
var ErrFirstAttempt = errors.New("the first attempt fails")

// Spec is a worker process's one argument, as JSON.
type Spec struct {
	Address      string
	Topic, Group string
	Slots        int
	PollRecords  int  // of a plain Kafka consumer
	PollMillis   int  // of DBOS
	Timed        bool // jobs carry SentAt
	Feature      Feature
	FastJSON     bool     // goccy/go-json decodes, in place of encoding/json
	Wrapped      bool     // shareq has one middleware, which does nothing
	MoreTopics   []string // that shareq works in the same pool
	Profile      string   // the path that profiles begin with
}

// Sample is a worker's totals so far. A worker prints one as a line of JSON when
// its first job starts, and then one for each line that it reads.
type Sample struct {
	At          int64 // Unix nanoseconds
	Confirmed   int64 // jobs that the server has recorded as done
	Busy        time.Duration
	Allocations uint64
	ReadBack    int64           // bytes of the gates topic, for the sake of bids
	Waits       []time.Duration // from enqueue to start, of the jobs since the sample before
}
