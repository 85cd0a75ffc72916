package claim

import (
	"hash/crc32"
	"slices"
	"time"

	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
)

// rateState is what has become of a job's rate permits.
type rateState uint8

const (
	ratesUnused    rateState = iota
	ratesUsed                // the run has started
	ratesReturning           // and the gates are being told
)

// start is the moment at which a job's handler was called.
type start struct {
	at         time.Time
	permits    []wire.Permit // which it may give back while it runs
	isReported bool
}

// reportStartAfter spares a write for the jobs whose end will soon say as much.
const reportStartAfter = 25 * time.Millisecond

// ReportStart tells the owner of a fair queue that a running job has left the way to the workers, if that has not been done.
func (c *Claim) ReportStart(now time.Time) {
	if !c.Facts.HasPermits {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if turn, found := c.turn(); found && !c.started.isReported && now.Sub(c.started.at) >= reportStartAfter {
		c.started.isReported = true
		c.write(plan.Permits, wait.Start{Permit: turn, Report: c.turnReport(now)}, func(error) {})
	}
}

// turn returns the job's permit of a fair queue, which is its last.
func (c *Claim) turn() (_ wire.Permit, found bool) {
	if last := len(c.Job.Permits) - 1; last >= 0 && c.Job.Permits[last].Rule.Type == rule.Turn {
		return c.Job.Permits[last], true
	}
	return wire.Permit{}, false
}

func (c *Claim) turnReport(now time.Time) wait.Report {
	report := wait.Report{Vacant: c.m.cfg.VacantSlots(), Worker: crc32.ChecksumIEEE([]byte(c.m.cfg.Worker))}
	if !c.started.at.IsZero() {
		report.Ran = now.Sub(c.started.at)
	}
	return report
}

// nextRule returns the first rule whose permit the job lacks, or nil. A permit counts for its
// rule whatever its key, or a key function that has changed would send the job round for ever.
func (c *Claim) nextRule() *rule.Keyed {
	if c.Job.Batch.AwaitsMembers() {
		return &rule.Keyed{Rule: wait.BatchRule()}
	}
	for i := range c.Rules {
		cameTooLate := c.Job.Ticket != nil && c.Rules[i].Type.ForLife() // a deploy has added it since the job went home
		if !c.hasPermit(c.Rules[i].ID) && !cameTooLate {
			return &c.Rules[i]
		}
	}
	return nil
}

func (c *Claim) hasPermit(id rule.ID) bool {
	return slices.ContainsFunc(c.Job.Permits, func(p wire.Permit) bool { return p.Rule == id })
}

// holdsDebounce relies on the order of a job's rules, in which a debounce is the first.
func (c *Claim) holdsDebounce() bool {
	return len(c.Rules) > 0 && c.Rules[0].Type == rule.Debounce && c.hasPermit(c.Rules[0].ID)
}

// dropPermit notes that a permit is back at its gate. The list is replaced, since copies share it.
func (c *Claim) dropPermit(returned wire.Permit) {
	c.Job.Permits = slices.DeleteFunc(slices.Clone(c.Job.Permits), func(p wire.Permit) bool { return p == returned })
}

// ReturnRates begins the periods of a running job's rates, if that has not been done. Otherwise
// they begin as the run ends. The job's lease has each permit until its gate has it back.
func (c *Claim) ReturnRates() {
	if !c.Facts.HasPermits {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.rates != ratesUsed {
		return
	}
	c.rates = ratesReturning
	state := c.stateAt(c.now())
	for _, permit := range c.Job.Permits {
		if state.IsUsedRate(permit) {
			c.returnRate(state.Return(permit, false))
		}
	}
}

// returnRate tries until the run ends, whose plan then has the permit.
func (c *Claim) returnRate(r wait.Return) {
	c.write(plan.Permits, r, func(err error) {
		if err == nil {
			c.dropPermit(r.Permit)
			return
		}
		c.after(plan.Pause(1), func() {
			if c.state == open && !c.m.closed.Load() {
				c.returnRate(r)
			}
		})
	})
}

// markAsSent is for a job that is redelivered. If it kills its workers, it does so before an owner in the same
// process has written its mark. Each next owner would then send another copy, which would do the same.
// Nothing waits for the writes, since the job must leave its topic whether or not the gates can be written.
func (c *Claim) markAsSent() {
	for _, permit := range c.Job.Permits {
		c.write(plan.Permits, wait.Mark{Permit: permit, At: c.WrittenAt}, func(error) {})
	}
}
