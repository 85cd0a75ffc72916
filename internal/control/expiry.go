package control

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wire"
)

const tombstonesAtOnce = 500

// Expiry removes marks once no job that they cover can turn up.
type Expiry struct {
	Client *kgo.Client
	Writer *Writer
	Names  topology.Set
	View   *View

	Grace time.Duration // for every worker to read a mark, and for its earlier writes to arrive
	Poll  time.Duration // between looks at the groups' progress
}

// Run removes the marks that the view has now, which takes at least as long as the backlog.
//
// A worker that has read a mark ends a covered job, or has it under a lease. Only an owner
// puts one in a backlog again. So once the groups have passed all that was written before,
// such a job is among the timers, at a gate or, having been sent meanwhile, in the retry topic.
// A covered link of a chain moves on with the links before it, and keeps its mark wherever they are.
func (e *Expiry) Run(ctx context.Context) error {
	before := e.View.Progress().End
	if !partlog.Sleep(ctx, e.Grace) {
		return ctx.Err()
	}
	if err := admin.AwaitBacklogs(ctx, e.Client, e.Names, e.Poll); err != nil {
		return err
	}
	needed := map[uint64]bool{}
	err := admin.EachMovingJob(ctx, e.Client, e.Names, func(job *wire.Copy, inBacklog bool) {
		if !inBacklog {
			e.View.noteMarksOf(job, needed)
		}
		for link := range job.LaterLinks() {
			e.View.noteMarksOf(link, needed)
		}
	})
	if err != nil {
		return err
	}
	if err := admin.AwaitBacklogs(ctx, e.Client, e.Names, e.Poll); err != nil {
		return err
	}
	return e.remove(ctx, before, needed)
}

func (e *Expiry) remove(ctx context.Context, before int64, needed map[uint64]bool) error {
	var tombstones []*kgo.Record
	for record, err := range kafkalog.Read(ctx, e.Client, e.Names.Control, kafkalog.Span{Partition: Orders, End: before}) {
		if err != nil {
			return err
		}
		if m, ok := markOf(record.Key); ok && record.Value != nil && e.View.canDrop(m, needed) {
			tombstones = append(tombstones, &kgo.Record{Key: slices.Clone(record.Key)})
		}
		if len(tombstones) == tombstonesAtOnce {
			if err := e.Writer.Write(ctx, Orders, tombstones...); err != nil {
				return err
			}
			tombstones = nil
		}
	}
	return e.Writer.Write(ctx, Orders, tombstones...)
}

// noteMarksOf adds the marks that cover a job to a set.
func (v *View) noteMarksOf(job *wire.Copy, set map[uint64]bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	for _, s := range v.shapes {
		if values, ok := s.appendValues(nil, &job.Job); ok {
			if m, found := s.findMark(values); found && m.covers(job.Born(), v.topics) {
				set[m.check] = true
			}
		}
	}
}

func (v *View) canDrop(match Match, needed map[uint64]bool) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	s := v.findShape(match)
	if s == nil {
		return false
	}
	m, found := s.findMark(s.valuesOf(match))
	return found && !needed[m.check]
}
