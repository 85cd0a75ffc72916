package worker

import (
	"time"

	"github.com/shareq-go/shareq/internal/share"
)

const (
	// The pool fetches ahead about what it has finished in the last horizon: thousands
	// when jobs take microseconds, and none when they take seconds. It fetches again
	// when half are left, which must last for an acknowledgement and a fetch.
	minHorizon      = 50 * time.Millisecond
	maxHorizon      = passOnAfter / 2
	roundTripsAhead = 6

	maxPrefetch      = 16_000
	maxPrefetchBytes = 16 << 20

	// At this prefetch the rest of a producer batch will start soon as well.
	roughPrefetch = 1000
)

// load is the plain state that the demand follows from.
type load struct {
	slots, busy         int
	queued, queuedBytes int
	prefetch            int
}

func (l load) demand() share.Demand {
	prefetch := l.prefetch
	if l.queuedBytes > maxPrefetchBytes {
		prefetch = 0
	}
	room := l.slots + prefetch - l.busy - l.queued
	if room <= prefetch/2 { // a larger fetch a little later costs less
		return share.Demand{}
	}
	return share.Demand{Records: room, Roughly: prefetch >= roughPrefetch}
}
