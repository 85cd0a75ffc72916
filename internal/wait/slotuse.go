package wait

import (
	"math"
	"time"
)

const (
	// slotMemory is about how far back a tenant's use of slots is averaged.
	slotMemory = 500 * time.Millisecond

	// lastingRun is the run time from which a job counts as a whole slot as soon as it is sent.
	lastingRun = 250 * time.Millisecond
	// lastingMemory is about how many of a tenant's last jobs say how long its next will take.
	lastingMemory = 16

	// leastSlotPart of a tenant's holders count as slots, however quick its jobs are. Otherwise a tenant whose
	// jobs take no time, as when they are paused, would get every turn, and the slots would stand idle.
	leastSlotPart = 1.0 / 8
)

// slotUse estimates how many slots a tenant has. Its holders would be too many: a quick job spends as long on its way
// to a worker, and its permit on the way back, as it does in a slot. Only a job that runs for a while reports its start. So the
// other holders are divided by averages, which follow from the times that the reports give.
type slotUse struct {
	started int // holders that have reported so

	unreported float64 // the average number of jobs in a slot that have not
	inTransit  float64 // and of holders in no slot
	averagedAt int64

	lasting float64 // how near its jobs' run times have lately been to lastingRun, from 0 to 1
}

func (u *slotUse) averageUntil(now int64) {
	kept := math.Exp(-float64(max(now-u.averagedAt, 0)) / float64(slotMemory.Microseconds()))
	u.unreported, u.inTransit, u.averagedAt = kept*u.unreported, kept*u.inTransit, now
}

func (u *slotUse) hear(report *heardReport, now int64) {
	u.averageUntil(now)
	part := func(d, of time.Duration) float64 { return min(max(d.Seconds()/of.Seconds(), 0), 1) }
	if report.isFirst {
		u.unreported += part(report.Ran, slotMemory)
	}
	if report.isEnd {
		u.inTransit += part(time.Duration(now-report.sentAt)*time.Microsecond-report.Ran, slotMemory)
		u.lasting += (part(report.Ran, lastingRun) - u.lasting) / lastingMemory
	}
}

// estimate counts the holders beyond the averages in full only for lasting jobs. A burst of quick ones is soon over,
// while a lasting job that another tenant got because of it would keep its slot.
func (u *slotUse) estimate(holders int, now int64) float64 {
	u.averageUntil(now)
	beyond := float64(holders-u.started) - u.unreported - u.inTransit
	slots := float64(u.started) + u.unreported + u.lasting*beyond
	return min(max(slots, float64(holders)*leastSlotPart), float64(holders))
}
