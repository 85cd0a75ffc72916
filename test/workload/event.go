package workload

import "time"

// EventType says what an [Event] is.
type EventType uint8

// The released worker of the scenario upgrade writes these numbers too, so new types go at the end.
const (
	// Of a job. Value is when it may run next, if it has to wait.
	Enqueued EventType = iota // and confirmed
	Started                   // Value is a callback's counts
	Succeeded
	Failed
	Refused // with a permanent error
	Snoozed
	Cancelled

	// Of a worker's process.
	Ready
	HeapSample
	GoroutineSample
	Connected
	Authenticated
	Throttled
	OverCap // and killed for it

	// Of the operator.
	TenantPaused  // and confirmed
	TenantResumed // or about to be

	// Of a job again.
	Restored     // Value is the steps that it had done
	Checkpointed // and confirmed; Value as for restored
	Withdrawn    // its cancellation is confirmed
	Stepped      // a step has given the handler its outcome; Value is a [StepValue]
	Signalled    // and confirmed
)

// OfJob reports whether such an event is about a job.
func (t EventType) OfJob() bool { return t < Ready || t >= Restored }

func (t EventType) String() string {
	return [...]string{"enqueued", "started", "succeeded", "failed", "refused", "snoozed", "cancelled",
		"ready", "heap", "goroutines", "connected", "authenticated", "throttled", "over the cap",
		"tenant paused", "tenant resumed", "restored", "checkpointed", "withdrawn", "stepped", "signalled"}[t]
}

// Moment is a time in Unix nanoseconds. All processes read one machine's clock.
type Moment int64

// Now returns the present moment.
func Now() Moment { return Moment(time.Now().UnixNano()) }

// Add is as for a time.
func (m Moment) Add(d time.Duration) Moment { return m + Moment(d) }

// Sub is as for a time.
func (m Moment) Sub(earlier Moment) time.Duration { return time.Duration(m - earlier) }

func (m Moment) String() string { return time.Unix(0, int64(m)).Format("15:04:05.000") }

// Event is one entry of the ledger. Its size divides a page, so no kill can tear it.
type Event struct {
	At        Moment
	Value     int64
	Job       uint32
	Process   int32
	Partition int16
	Run       uint16 // tells apart two runs of a job in one process, which can overlap
	Type      EventType
	Behaviour Behaviour
	Attempt   uint8
	Worker    uint8
}
