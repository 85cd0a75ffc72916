package claim

import (
	"errors"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

// progressPause is the least time between two reports of a run's progress. It grows with the
// run's age, because the status topic keeps every report for its whole retention.
func progressPause(age time.Duration) time.Duration {
	return min(max(age/100, 250*time.Millisecond), 10*time.Second)
}

var errUntracked = errors.New("the job has no status to keep it in; declare its task with shareq.WithStatus")

// report is what a claim knows for its job's status. Most claims never need one.
type report struct {
	history status.History
	outputs status.Outputs
	running bool // the history's last run is this claim's, and has not ended
	unsent  bool
	gaveWay bool // its handler was left out, since another job with its id has succeeded

	startedAt, sentAt time.Time
}

func (c *Claim) tracked() bool { return c.KeepStatus > 0 }

func (c *Claim) ownReport() *report {
	if c.report == nil {
		c.report = &report{history: status.ParseHistory(c.Job.History)}
	}
	return c.report
}

// Started notes that the job's handler is being called.
func (c *Claim) Started(now time.Time) {
	if !c.tracked() && !c.Facts.HasPermits {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rates, c.started = ratesUsed, start{at: now, permits: c.Job.Permits}
	if !c.tracked() {
		return
	}
	r := c.ownReport()
	r.history.Start(c.Facts.Attempt(), c.m.cfg.Worker, now)
	r.running, r.unsent, r.startedAt = true, true, now
	if c.run != nil { // its home shows that it runs, so a short run needs no report
		r.sentAt = now
	}
}

// NotCalled takes back the use of a job's rates, for a run that has ended before its handler.
func (c *Claim) NotCalled() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.rates == ratesUsed {
		c.rates = ratesUnused
	}
}

// SetProgress notes how far a running job has come.
func (c *Claim) SetProgress(done, total int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r := c.ownReport(); r.outputs.Done != done || r.outputs.Total != total {
		r.outputs.Done, r.outputs.Total, r.unsent = done, total, true
	}
}

// Progress returns what SetProgress was last given.
func (c *Claim) Progress() (done, total int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.report == nil {
		return 0, 0
	}
	return c.report.outputs.Done, c.report.outputs.Total
}

// SetResult keeps JSON for the status that follows the run, and for the job's parent.
func (c *Claim) SetResult(data []byte) error {
	if !c.tracked() && c.Job.Parent == nil {
		return errUntracked
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ownReport().outputs.Result = data
	return nil
}

// GiveWay keeps the status that follows the run from hiding that of an earlier job with its id.
func (c *Claim) GiveWay() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ownReport().gaveWay = true
}

// ReportProgress writes a running job's status, if that has changed or is half way to its expiry.
func (c *Claim) ReportProgress(now time.Time) {
	if !c.tracked() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.ownReport()
	since := now.Sub(r.sentAt)
	changed := r.unsent && since >= progressPause(now.Sub(r.startedAt))
	expiring := since > max(c.KeepStatus/2, progressPause(0))
	if r.running && c.owned(now) && (changed || expiring) {
		state := c.stateAt(now)
		record := state.Status(status.Running)
		record.Result = nil // or each report of progress would repeat it
		r.unsent, r.sentAt = !c.m.cfg.Store.OfferStatus(record), now
	}
}

// noteEnd completes the history, before the record that follows the job is made.
func (c *Claim) noteEnd(e *policy.Event) {
	r := c.ownReport()
	if !r.running {
		return
	}
	r.running = false
	switch res := &e.Result; {
	case e.Kind != policy.Returned, res.Interrupted != nil && res.Outcome != shareq.Succeeded:
		r.history.End("interrupted", res.Message, e.Now)
	case res.Outcome == shareq.Snoozed && !res.LacksKey:
		r.history.End(res.Outcome.String(), "", e.Now)
	default:
		r.history.End(res.Outcome.String(), res.Message, e.Now)
	}
}

// reportWait says what the job waits for. The job does not depend on it. The home of a job with steps tells that anyway.
func (c *Claim) reportWait() {
	d := &c.pending
	if !c.tracked() || d.Reason != "" || c.Facts.Newer || c.Facts.Home != policy.Homeless {
		return
	}
	state := c.stateAt(c.now())
	record := state.Status(status.Queued)
	record.Error = wire.ClipError(d.Message)
	backsOffAtGate := d.Reenters && d.Due.After(state.Now)
	switch {
	case d.Action == policy.EnterGate && !backsOffAtGate:
		record.State = status.Waiting
	case d.Parked:
		record.State = status.Paused
	case d.Action == policy.SetTimer, d.Reenters:
		record.State, record.Due, record.Expires = status.Scheduled, d.Due, d.Due.Add(c.KeepStatus)
		if d.Message != "" {
			record.State = status.Retrying
		}
	case record.Runs == 0: // it is as queued as it was
		return
	}
	c.m.cfg.Store.OfferStatus(record)
}
