package inspect

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/gate"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/timer"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wire"
)

func (in *Inspector) examineGates(ctx context.Context, r *report, paused bool) {
	counts, err := in.countGates(ctx)
	if r.fail(err) || counts == (gate.Counts{}) || r.fail(admin.CheckGroupRead(ctx, in.client, in.names.Gates)) {
		return
	}
	members, err := in.members(ctx, in.names.Retry, in.names.Retry)
	if r.fail(err) {
		return
	}
	if counts.Waiting > 0 && members.workers == 0 && !paused {
		r.add(SeverityWarning, fmt.Sprintf("%d jobs wait at gates, and no worker is in the group", counts.Waiting), "start a worker", nil)
	}
	orphans, err := in.findOrphans(ctx)
	if r.fail(err) || len(orphans) == 0 {
		return
	}
	first := orphans[0]
	r.add(SeverityFault,
		fmt.Sprintf("%d permits are held by jobs that are gone, as by retention or an older worker; the oldest is job %q, for %v and the key %q", len(orphans), first.Job.ID, first.Rule.ID, first.Key),
		"send those jobs again, as they were when they came to the gate", in.resendOrphans)
}

// resendOrphans looks again, since a job that runs twice could exceed its limit.
func (in *Inspector) resendOrphans(ctx context.Context) error {
	orphans, err := in.findOrphans(ctx)
	if err != nil {
		return err
	}
	writer, err := gate.NewWriter(in.connection, in.names.Gates)
	if err != nil {
		return err
	}
	defer writer.Close()
	for _, orphan := range orphans {
		if err := writer.Resend(ctx, orphan); err != nil {
			return admin.MissingACL(err, "Write", "topic", in.names.Gates)
		}
	}
	return nil
}

// findOrphans returns the holders whose permit no job has, oldest first.
//
// A job moves by way of the retry topic, all of which is read from before the first look to
// after the last. Only a lease leads straight to a timer or a gate, so those are read again.
func (in *Inspector) findOrphans(ctx context.Context) ([]gate.Stored, error) {
	retries, err := in.readBacklog(ctx, topology.ShareGroup{Name: in.names.Retry, Topic: in.names.Retry})
	if err != nil {
		return nil, err
	}
	s := orphanSearch{in: in}
	for _, look := range []func(context.Context) error{s.readGates, s.readTimers, s.readTimers, s.readGates, func(ctx context.Context) error { return s.readRetries(ctx, retries) }} {
		if err := look(ctx); err != nil || len(s.holders) == 0 {
			return nil, err
		}
	}
	return slices.SortedFunc(maps.Values(s.holders), func(a, b gate.Stored) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Job.ID, b.Job.ID))
	}), nil
}

// orphanSearch is the holders whose jobs have not been seen yet.
type orphanSearch struct {
	in      *Inspector
	holders map[wire.EntryKey]gate.Stored // nil before the first look
}

func (s *orphanSearch) saw(permits []wire.Permit) {
	for _, permit := range permits {
		delete(s.holders, permit.Key)
	}
}

// readGates keeps the holders that are still there.
func (s *orphanSearch) readGates(ctx context.Context) error {
	holders := map[wire.EntryKey]gate.Stored{}
	for entry, err := range gate.Scan(ctx, s.in.client, s.in.names.Gates) {
		if err != nil {
			return err
		}
		s.saw(entry.Job.Permits)
		if entry.Holding {
			entry.Job = wire.Copy{Job: wire.Job{ID: entry.Job.ID}} // the rest would keep its fetch alive
			holders[entry.EntryKey] = entry
		}
	}
	if s.holders == nil {
		s.holders = holders
	}
	maps.DeleteFunc(s.holders, func(key wire.EntryKey, _ gate.Stored) bool { return !holders[key].Holding })
	return nil
}

func (s *orphanSearch) readTimers(ctx context.Context) error {
	for entry, err := range timer.Scan(ctx, s.in.client, s.in.names.Timers) {
		if err != nil {
			return err
		}
		job, _ := wire.ParseCopy(entry.Record) // a malformed job still gives its permits back
		s.saw(job.Permits)
	}
	return nil
}

func (s *orphanSearch) readRetries(ctx context.Context, before backlog) error {
	spans, err := kafkalog.Spans(ctx, s.in.client, before.topic)
	if err != nil {
		return err
	}
	for i, span := range spans {
		if i < len(before.progress) {
			span.Start = max(span.Start, unsettled(before.progress[i]).Start)
		}
		for record, err := range kafkalog.Read(ctx, s.in.client, before.topic, span) {
			if err != nil {
				return err
			}
			job, _ := wire.ParseCopy(record)
			s.saw(job.Permits)
		}
	}
	return nil
}
