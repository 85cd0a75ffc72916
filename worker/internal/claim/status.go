package claim

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/share"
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
	c.rates = ratesUsed
	if !c.tracked() {
		return
	}
	r := c.ownReport()
	r.history.Start(c.Facts.Attempt(), c.m.cfg.Worker, now)
	r.running, r.unsent, r.startedAt = true, true, now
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

// SetResult keeps JSON for the status that follows the run.
func (c *Claim) SetResult(data []byte) error {
	if !c.tracked() {
		return errUntracked
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ownReport().outputs.Result = data
	return nil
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
		record := c.status(status.Running, now)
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
	case res.Outcome == shareq.Snoozed:
		r.history.End(res.Outcome.String(), "", e.Now)
	default:
		r.history.End(res.Outcome.String(), res.Message, e.Now)
	}
}

func (c *Claim) status(state status.State, now time.Time) *status.Record {
	r := c.ownReport()
	return &status.Record{
		ID: c.Job.ID, Kind: c.Job.Kind, Birth: c.Job.Born(), EnqueuedAt: c.Job.EnqueuedAt,
		State: state, UpdatedAt: now.UTC(), Expires: now.Add(c.KeepStatus),
		History: r.history, Outputs: r.outputs,
	}
}

// reportWait says what the job waits for. The job does not depend on it.
func (c *Claim) reportWait() {
	d := &c.pending
	if !c.tracked() || d.Reason != "" || c.Facts.Newer {
		return
	}
	record := c.status(status.Queued, time.Now())
	record.Error = wire.ClipError(d.Message)
	switch {
	case d.Action == policy.EnterGate:
		record.State = status.Waiting
	case d.Parked:
		record.State = status.Paused
	case d.Action == policy.SetTimer:
		record.State, record.Due, record.Expires = status.Scheduled, d.Due, d.Due.Add(c.KeepStatus)
		if d.Message != "" {
			record.State = status.Retrying
		}
	case record.Runs == 0: // it is as queued as it was
		return
	}
	c.m.cfg.Store.OfferStatus(record)
}

// tryEnd accepts a job that has succeeded, is cancelled or is skipped. Its status comes after its
// permits, so that whoever has awaited a unique job can enqueue the next.
func (w *write) tryEnd() {
	if len(w.Job.Permits) > 0 {
		w.returnPermits(nil, w.tryEnd)
		return
	}
	accept := func() {
		w.writeSequel(func() {
			w.finish()
			w.acknowledge(share.Accept)
		})
	}
	if !w.tracked() {
		accept()
		return
	}
	record := w.status(status.Succeeded, time.Now())
	switch w.pending.Action {
	case policy.Cancel:
		record.State = status.Cancelled
	case policy.Skip:
		record.State, record.Reason = status.Skipped, w.Facts.Verdict
	}
	w.writeStatus(record, accept)
}

// writeStatus calls then, under the claim's lock, once a job's end is written.
func (w *write) writeStatus(record *status.Record, then func()) {
	w.m.cfg.Store.WriteStatus(record, func(err error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		switch {
		case err == nil:
			then()
		case !errors.Is(err, kerr.MessageTooLarge):
			w.retry(err)
		case record.Result != nil || record.Attempts != nil:
			bare := *record
			bare.Result, bare.Attempts, bare.Error = nil, nil, "the status does not fit its topic; raise max.message.bytes"
			w.writeStatus(&bare, then)
		default: // a job must not stay for ever for the sake of its status
			w.m.cfg.Log.Error("a job's status does not fit its topic; raise max.message.bytes", "job", w.Claim, "error", err)
			then()
		}
	})
}
