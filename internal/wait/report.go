package wait

import (
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/wire"
)

// A report is a header on a tombstone: that of a turn's permit, or one under startKey. It only steers
// a fair queue, so one that is lost or repeated does no harm, and none needs to be deleted.
const (
	startKey     = "shareq-start"
	headerReport = "shareq-report" // the three numbers, as varints
	headerTurn   = "shareq-turn"   // of a start, the permit's key
)

// Report is what a worker tells the owner of a fair queue about a job that has had its turn.
type Report struct {
	Ran    time.Duration // so far
	Vacant int           // slots for which the worker has no job of the queue
	Worker uint32        // a hash of its name
}

func (r Report) header() kgo.RecordHeader {
	value := make([]byte, 0, 16)
	for _, number := range [...]int64{r.Ran.Microseconds(), int64(r.Vacant), int64(r.Worker)} {
		value = binary.AppendVarint(value, number)
	}
	return kgo.RecordHeader{Key: headerReport, Value: value}
}

func reportOf(raw *kgo.Record) Report {
	fields := wire.Fields{Rest: headerValue(raw, headerReport)}
	return Report{Ran: time.Duration(fields.Int()) * time.Microsecond, Vacant: int(min(max(fields.Int(), 0), 1<<20)), Worker: uint32(fields.Int())}
}

// Start reports a job that has started, and is not about to end.
type Start struct {
	Permit wire.Permit
	Report
}

// Encode implements plan.Record.
func (s Start) Encode(int) (partlog.Write, error) {
	headers := []kgo.RecordHeader{s.header(), {Key: headerTurn, Value: s.Permit.Key.Append(nil)}}
	return partlog.WriteOf(s.Permit.Partition, &kgo.Record{Key: []byte(startKey), Headers: headers}, nil), nil
}

// heardReport waits for the next decision, which brings the time.
type heardReport struct {
	Report
	tenant         *tenant
	isFirst, isEnd bool // of the job's reports
	sentAt         int64
}

func (gs *gates) applyStart(raw *kgo.Record) {
	key, _ := wire.ParseEntryKey(headerValue(raw, headerTurn))
	e, g := gs.holder(key), gs.byID[key.Gate]
	if e == nil || g.tenant == nil || e.hasStarted {
		return
	}
	e.hasStarted = true
	g.tenant.slots.started++
	gs.fairness.lead.uncount(e.details)
	gs.noteReport(heardReport{Report: reportOf(raw), tenant: g.tenant, isFirst: true})
	gs.noteChange(g)
}

// applyTurnEnd takes the entry that a tombstone has removed.
func (gs *gates) applyTurnEnd(g *gate, old *entry, raw *kgo.Record) {
	if old.state == removed || old.state.waits() {
		return
	}
	if old.hasStarted {
		g.tenant.slots.started--
	}
	gs.fairness.lead.uncount(old.details)
	gs.noteReport(heardReport{Report: reportOf(raw), tenant: g.tenant, isFirst: !old.hasStarted, isEnd: true, sentAt: old.at})
}

// noteReport leaves out those of a takeover, which are old.
func (gs *gates) noteReport(report heardReport) {
	if gs.hasDecided {
		gs.fairness.reports = append(gs.fairness.reports, report)
	}
}
