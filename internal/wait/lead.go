package wait

import (
	"math"
	"math/bits"
	"time"

	"github.com/shareq-go/shareq/internal/rare"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	// leastLead is how many jobs may always be sent and unstarted. They also find the workers that have been idle.
	leastLead = 4

	// The lead has the jobs that end within a horizon, which must cover a permit's way back and a job's way out.
	// That takes milliseconds on one cluster and a tenth of a second on another, so it follows what the workers report.
	leastHorizon, mostHorizon = 20 * time.Millisecond, time.Second
	horizonStep               = 50 * time.Millisecond // between two changes
	horizonGain               = 0.4                   // the growth in one change, if as many slots are vacant as the horizon has jobs
	// A change also takes a little off, and more once no slot has been vacant for a while.
	slowShrink, fastShrink = 0.004, 0.03
	fastShrinkAfter        = time.Second

	// lostAfter is how long a job may be unstarted while some worker keeps reporting a vacant slot. Then a worker that has
	// vanished must hold it. One report says nothing: a slot is vacant for a moment after each long job.
	lostAfter = mostHorizon + 500*time.Millisecond
	// A job is lost too once so many later ones have been sent, beyond ten times the lead.
	lostBehind = 1000
)

var sentJobWasLost = rare.Mark("a fair queue stops counting a job that a vanished worker holds")

// lead is how far a fair queue's owner may be ahead of the workers. Each job that is sent and has not started stands
// before any that comes later, however urgent. But with too few of them, slots stand idle. The zero value has sent nothing.
type lead struct {
	unstarted int
	sent      []sentTurn // oldest first; some have started

	vacantSince map[uint32]int64 // by worker, of those whose last report had vacant slots
	lostBefore  int64            // the jobs that were sent before then are, unless they have started

	vacant   int   // slots, in the last report
	vacantAt int64 // of the last that had any
	heardAt  int64 // or when a job was sent with none unstarted
	probed   int   // the probes that were sent since
	endRate  float64
	rateAt   int64

	horizon            float64 // in seconds, beyond the least
	changedAt          int64
	reports, allVacant int             // since then
	reporters          map[uint32]bool // since then
	wasFull            bool            // since then
}

type sentTurn struct {
	key wire.EntryKey
	at  int64
}

func (l *lead) noteSent(key wire.EntryKey, holder *details) {
	if l.unstarted == 0 {
		l.heardAt, l.probed = holder.at, 0
		clear(l.vacantSince)
	}
	holder.isUnstarted = true
	l.unstarted++
	if l.probes(holder.at) > 0 {
		l.probed++
	}
	l.sent = append(l.sent, sentTurn{key: key, at: holder.at})
}

// uncount takes a holder that has started, has gone or is lost.
func (l *lead) uncount(holder *details) {
	if holder.isUnstarted {
		holder.isUnstarted = false
		l.unstarted--
	}
}

func (l *lead) hear(report *heardReport, now int64) {
	l.heardAt, l.probed, l.vacant = now, 0, report.Vacant
	l.reports, l.allVacant = l.reports+1, l.allVacant+report.Vacant
	if l.reporters == nil {
		l.reporters, l.vacantSince = map[uint32]bool{}, map[uint32]int64{}
	}
	l.reporters[report.Worker] = true
	l.noteVacancy(report, now)
	if l.averageUntil(now); report.isEnd {
		l.endRate += 1 / rateMemory.Seconds()
	}
}

func (l *lead) noteVacancy(report *heardReport, now int64) {
	if report.Vacant == 0 {
		delete(l.vacantSince, report.Worker)
		return
	}
	l.vacantAt = now
	if since, found := l.vacantSince[report.Worker]; !found {
		l.vacantSince[report.Worker] = now
	} else if longAgo := now - lostAfter.Microseconds(); since <= longAgo {
		l.lostBefore = longAgo
	}
}

func (l *lead) averageUntil(now int64) {
	l.endRate *= math.Exp(-float64(max(now-l.rateAt, 0)) / float64(rateMemory.Microseconds()))
	l.rateAt = now
}

func (l *lead) forgetLost(find func(wire.EntryKey) *entry) {
	for ; len(l.sent) > 0; l.sent = l.sent[1:] {
		if e := find(l.sent[0].key); e != nil && e.isUnstarted {
			if l.sent[0].at >= l.lostBefore && len(l.sent) < lostBehind+10*max(l.steady(), l.unstarted) {
				return
			}
			sentJobWasLost.Reach()
			l.uncount(e.details)
		}
	}
	l.sent = nil
}

// room returns how many more jobs may be sent.
func (l *lead) room(now int64) int {
	l.averageUntil(now)
	l.adjustHorizon(now)
	room := l.steady() + l.vacant + l.probes(now) - l.unstarted
	if l.vacant > 0 { // however many jobs are unstarted, or no report would come to show that they are lost
		return max(room, l.probes(now)-l.probed)
	}
	return room
}

// steady is the lead while every slot is busy.
func (l *lead) steady() int { return leastLead + int(l.endRate*(leastHorizon.Seconds()+l.horizon)) }

// probes is one more job for each doubling of the time without a report. Only a job that starts can tell whether all
// slots are taken or the unstarted jobs are lost.
func (l *lead) probes(now int64) int {
	if l.unstarted == 0 {
		return 0
	}
	return bits.Len64(uint64(max(now-l.heardAt, 0) / time.Second.Microseconds()))
}

// noteFull takes the news that a job must wait, and returns when the next probe is due.
func (l *lead) noteFull(now int64) (probeAt int64) {
	l.wasFull = true
	return l.heardAt + time.Second.Microseconds()<<l.probes(now)
}

// adjustHorizon counts vacant slots only while jobs have had to wait, since otherwise no lead would have filled them.
func (l *lead) adjustHorizon(now int64) {
	if now-l.changedAt < horizonStep.Microseconds() || l.reports == 0 {
		return
	}
	change := -slowShrink
	switch {
	case !l.wasFull, now-l.vacantAt > fastShrinkAfter.Microseconds():
		change = -fastShrink
	case l.allVacant > 0:
		vacant := float64(l.allVacant) / float64(l.reports) * float64(len(l.reporters)) // each reports only its own slots
		change += horizonGain * min(vacant/float64(l.steady()), 1)
	}
	least := leastHorizon.Seconds()
	whole := (least + l.horizon) * math.Exp(change)
	l.horizon = min(max(whole, least), mostHorizon.Seconds()) - least
	l.changedAt, l.reports, l.allVacant, l.wasFull = now, 0, 0, false
	clear(l.reporters)
}
