package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/observe"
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
		fmt.Sprintf("%d permits are held by jobs that are gone, as by retention; the oldest is job %q, for %v", len(orphans), first.Job.ID, first.Rule.ID),
		"send those jobs again, as they were when they came to the gate")
	found.Fix, found.JobID = d.resendOrphans, first.Job.ID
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
		if err := writer.Write(ctx, orphan.Resend()); err != nil {
			return admin.MissingACL(err, "Write", "topic", d.queue.Names.Gates)
		}
	}
	return nil
}

// findOrphans returns the holders whose permit no job has, oldest first. One that is still
// there after the search has been there all through it.
func (d *doctor) findOrphans(ctx context.Context) (orphans []wait.StoredEntry, err error) {
	unseen := map[wire.EntryKey]bool{}
	for entry, err := range waitlog.Entries(ctx, d.queue.Client, d.queue.Names.Gates) {
		if err != nil {
			return nil, err
		}
		if entry.Holding {
			unseen[entry.EntryKey] = true
		}
	}
	if len(unseen) == 0 {
		return nil, nil
	}
	err = admin.EachMovingJob(ctx, d.queue.Client, d.queue.Names, func(job *wire.Copy) {
		for _, permit := range job.Permits {
			delete(unseen, permit.Key)
		}
	})
	if err != nil || len(unseen) == 0 {
		return nil, err
	}
	for entry, err := range waitlog.Entries(ctx, d.queue.Client, d.queue.Names.Gates) {
		if err != nil {
			return nil, err
		}
		if entry.Holding && unseen[entry.EntryKey] {
			entry.Job = wire.Copy{Job: wire.Job{ID: entry.Job.ID}} // the rest would keep its fetch alive
			orphans = append(orphans, entry)
		}
	}
	slices.SortFunc(orphans, func(a, b wait.StoredEntry) int { return a.Since.Compare(b.Since) })
	return orphans, nil
}
