package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/observe"
	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
	"github.com/shareq-go/shareq/internal/wire"
)

func (d *doctor) examineGates(ctx context.Context, r *report) {
	counts, err := observe.Count(ctx, d.queue.Waits.Gates)
	if r.fail(err) {
		return
	}
	if r.fail(admin.CheckGroupRead(ctx, d.queue.Client, d.queue.Names.Gates)) || counts.Holding == 0 {
		return
	}
	orphans, err := d.findOrphans(ctx)
	if r.fail(err) || len(orphans) == 0 {
		return
	}
	first := orphans[0]
	found := r.add(Fault, harmBlocked,
		fmt.Sprintf("%d permits are held by jobs that are gone, as by retention; the oldest is job %q, for %v", len(orphans), first.id, first.rule),
		"send those jobs again, as they were when they came to the gate")
	found.Fix, found.JobID = d.resendOrphans, first.id
}

// resendOrphans looks again, since a job that runs twice could exceed its limit.
func (d *doctor) resendOrphans(ctx context.Context) error {
	orphans, err := d.findOrphans(ctx)
	if err != nil {
		return err
	}
	writer, err := waitlog.NewWriter(d.queue.Connection, d.queue.Names.Gates)
	if err != nil {
		return err
	}
	defer writer.Close()
	for _, orphan := range orphans {
		if err := writer.Write(ctx, orphan.resend); err != nil {
			return admin.MissingACL(err, "Write", "topic", d.queue.Names.Gates)
		}
	}
	return nil
}

// orphan is a gate's holder, or a job with steps that is away from its home, of which no copy is left.
type orphan struct {
	id     string
	rule   rule.ID
	since  time.Time
	resend plan.Record
}

// pass is what a copy has from a gate or a home: a permit's key, or the place of the record that its ticket was made from.
type pass struct {
	permit wire.EntryKey
	basis  wire.Position
}

func passOf(entry *wait.StoredEntry) pass {
	if entry.Rule.Type == rule.Steps {
		return pass{basis: wire.Position{Partition: entry.Partition, Offset: entry.Offset}}
	}
	return pass{permit: entry.EntryKey}
}

// findOrphans returns them oldest first. One that is still there after the search has been there all through it.
func (d *doctor) findOrphans(ctx context.Context) (orphans []orphan, err error) {
	unseen := map[pass]bool{}
	for entry, err := range waitlog.Entries(ctx, d.queue.Client, d.queue.Names.Gates) {
		if err != nil {
			return nil, err
		}
		if entry.Holding {
			unseen[passOf(&entry)] = true
		}
	}
	if len(unseen) == 0 {
		return nil, nil
	}
	err = admin.EachMovingJob(ctx, d.queue.Client, d.queue.Names, func(job *wire.Copy) {
		for _, permit := range job.Permits {
			delete(unseen, pass{permit: permit.Key})
		}
		if ticket := job.Ticket; ticket != nil {
			delete(unseen, pass{basis: wire.Position{Partition: ticket.Partition, Offset: ticket.Basis}})
		}
	})
	if err != nil || len(unseen) == 0 {
		return nil, err
	}
	for entry, err := range waitlog.Entries(ctx, d.queue.Client, d.queue.Names.Gates) {
		if err != nil {
			return nil, err
		}
		if entry.Holding && unseen[passOf(&entry)] {
			orphans = append(orphans, orphan{id: entry.Job.ID, rule: entry.Rule.ID, since: entry.Since, resend: entry.Resend()})
		}
	}
	slices.SortFunc(orphans, func(a, b orphan) int { return a.since.Compare(b.since) })
	return orphans, nil
}
