package wait

import (
	"math"
	"time"
)

const (
	// FloorRate is how many due jobs a worker's owners send each second at least, whatever the retry topic holds.
	FloorRate = 1

	// The retry topic is to hold a job for each slot, the work of paceHorizon, and spareJobs.
	paceHorizon = 500 * time.Millisecond
	spareJobs   = 32

	// rateMemory is about how far back the measured rate of the retry group goes.
	rateMemory = 250 * time.Millisecond
	// staleAfter is how long a large allowance lasts. Later jobs may be far slower than those that earned it.
	staleAfter = 2 * time.Second
)

// Reading is one look at the retry group.
type Reading struct {
	Known   bool  // the next three could be read
	Backlog int64 // records that are waiting or running
	Written int64 // all that the topic has ever had
	Workers int

	// Of this worker, to which the others are taken to be alike.
	Slots int // jobs that it can have unfinished without any of them waiting
	Idle  int // free slots for which it has found no job
	// Stalled is the jobs that have been given room, and whose partition does not answer. They must not hold back the other partitions'.
	Stalled int
}

// Pace says how many due jobs one worker's owners may send. A log cannot be sorted, so a job in the retry topic waits
// for all before it. Due jobs are therefore kept where they can take turns, until workers are about to want them.
//
// The zero value allows a few. It is not safe for concurrent use.
type Pace struct {
	last       Reading
	lastAt     time.Time
	rate       float64 // records that the group finishes each second
	floorCarry float64 // the part of a job that FloorRate has earned

	sent     int // since the last reading
	underWay int // sent, and not yet in the topic
}

// Sent counts a job that has been given room.
func (p *Pace) Sent() {
	p.sent++
	p.underWay++
}

// Arrived counts a job that is in the topic, or will not get there for now.
func (p *Pace) Arrived() { p.underWay-- }

// Limit returns what is left of an allowance by now.
func (p *Pace) Limit(allowance int, now time.Time) int {
	if now.Sub(p.lastAt) > staleAfter {
		return min(allowance, spareJobs+p.last.Slots)
	}
	return allowance
}

// FirstAllowance is how many jobs may be sent before any reading.
const FirstAllowance = spareJobs

// Observe takes in a reading. It returns how many jobs may be sent until the next, and whether the workers may soon run short.
func (p *Pace) Observe(r Reading, now time.Time) (allowance int, short bool) {
	elapsed := max(now.Sub(p.lastAt), time.Millisecond).Seconds()
	recent := min(elapsed, staleAfter.Seconds())
	p.floorCarry += FloorRate * recent
	floor := int(p.floorCarry)
	p.floorCarry -= float64(floor)

	var room float64
	if r.Known {
		room, short = p.roomIn(r, elapsed)
	} else { // go on as the workers last did, or with a job a second for each slot
		room = max(p.rate/float64(max(p.last.Workers, 1)), float64(r.Slots)) * recent
		r.Workers = p.last.Workers
	}
	p.last, p.lastAt, p.sent = r, now, 0
	// Kafka's figures can be old, or count jobs in a partition that is down. An idle slot is proof.
	return max(int(room), floor, r.Idle-(p.underWay-r.Stalled), min(r.Idle, 1)), short || r.Idle > 0
}

func (p *Pace) roomIn(r Reading, elapsed float64) (room float64, short bool) {
	workers := float64(max(r.Workers, 1))
	share := 1 / workers
	if p.last.Known {
		written := r.Written - p.last.Written
		finished := max(written-(r.Backlog-p.last.Backlog), 0)
		p.rate += (float64(finished)/elapsed - p.rate) * -math.Expm1(-elapsed/rateMemory.Seconds())
		// Every owner sees the same room. Each takes about the part of it that it has been using.
		share = min(max(share, float64(p.sent)/float64(max(written, 1))), 1)
	}
	wanted := workers*float64(r.Slots) + p.rate*paceHorizon.Seconds() + spareJobs
	return (wanted-float64(r.Backlog))*share - float64(p.underWay-r.Stalled), float64(r.Backlog) < wanted/2
}
