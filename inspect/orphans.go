package inspect

import (
	"context"
	"fmt"
	"slices"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
	"github.com/shareq-go/shareq/internal/wire"
)

func (in *Inspector) examineGates(ctx context.Context, r *report, paused bool) {
	counts, err := in.countGates(ctx)
	if r.fail(err) {
		return
	}
	if r.fail(admin.CheckGroupRead(ctx, in.client, in.names.Gates)) || counts == (waitlog.Counts{}) {
		return
	}
	members, err := in.members(ctx, in.names.Retry, in.names.Retry)
	if r.fail(err) {
		return
	}
	if waiting := counts.Waiting + counts.Due; waiting > 0 && members.workers == 0 && !paused {
		r.add(SeverityWarning, fmt.Sprintf("%d jobs wait at gates, and no worker is in the group", waiting), "start a worker", nil)
	}
	orphans, err := in.findOrphans(ctx)
	if r.fail(err) || len(orphans) == 0 {
		return
	}
	first := orphans[0]
	r.add(SeverityFault,
		fmt.Sprintf("%d permits are held by jobs that are gone, as by retention; the oldest is job %q, for %v", len(orphans), first.Job.ID, first.Rule.ID),
		"send those jobs again, as they were when they came to the gate", in.resendOrphans)
}

// resendOrphans looks again, since a job that runs twice could exceed its limit.
func (in *Inspector) resendOrphans(ctx context.Context) error {
	orphans, err := in.findOrphans(ctx)
	if err != nil {
		return err
	}
	writer, err := waitlog.NewWriter(in.connection, in.names.Gates)
	if err != nil {
		return err
	}
	defer writer.Close()
	for _, orphan := range orphans {
		if err := writer.Write(ctx, orphan.Resend()); err != nil {
			return admin.MissingACL(err, "Write", "topic", in.names.Gates)
		}
	}
	return nil
}

// findOrphans returns the holders whose permit no job has, oldest first. One that is still
// there after the search has been there all through it.
func (in *Inspector) findOrphans(ctx context.Context) (orphans []wait.StoredEntry, err error) {
	unseen := map[wire.EntryKey]bool{}
	for entry, err := range waitlog.Entries(ctx, in.client, in.names.Gates) {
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
	err = admin.EachMovingJob(ctx, in.client, in.names, func(job *wire.Copy) {
		for _, permit := range job.Permits {
			delete(unseen, permit.Key)
		}
	})
	if err != nil || len(unseen) == 0 {
		return nil, err
	}
	for entry, err := range waitlog.Entries(ctx, in.client, in.names.Gates) {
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
