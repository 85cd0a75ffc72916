package control

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/wire"
)

const tombstonesAtOnce = 500

// ExpireMarks removes the marks from before the wait's moment that no job needs. The wait must be
// [ForMarks], and its Grace enough for every worker to read a mark and for its earlier writes to
// arrive. So a mark's age counts from when a worker first saw it, and not by its writer's clock.
//
// A worker that has read a mark ends a covered job, or has it under a lease. Only an owner
// puts one in a backlog again. So once the groups have passed all that was written before,
// such a job is among the timers, at a gate or, having been sent meanwhile, in the retry topic.
// A covered link of a chain moves on with the links before it, and keeps its mark wherever they are.
func ExpireMarks(ctx context.Context, w *BacklogWait) error {
	state, err := w.await(ctx)
	if err != nil {
		return err
	}
	needed := map[uint64]bool{}
	err = admin.EachMovingJob(ctx, w.Client, w.Names, func(job *wire.Copy) {
		w.View.noteMarksOf(job, needed)
		for link := range job.LaterLinks() {
			w.View.noteMarksOf(link, needed)
		}
	})
	if err != nil {
		return err
	}
	if err := removeMarks(ctx, w, state.Orders, needed); err != nil {
		return err
	}
	return w.Writer.Write(ctx, Orders, &kgo.Record{Key: w.key()}) // so that the next worker begins a new wait
}

func removeMarks(ctx context.Context, w *BacklogWait, before int64, needed map[uint64]bool) error {
	var tombstones []*kgo.Record
	for record, err := range kafkalog.Read(ctx, w.Client, w.Names.Control, kafkalog.Span{Partition: Orders, End: before}) {
		if err != nil {
			return err
		}
		if m, ok := markOf(record.Key); ok && record.Value != nil && w.View.canDrop(m, needed) {
			tombstones = append(tombstones, &kgo.Record{Key: slices.Clone(record.Key)})
		}
		if len(tombstones) == tombstonesAtOnce {
			if err := w.Writer.Write(ctx, Orders, tombstones...); err != nil {
				return err
			}
			tombstones = nil
		}
	}
	return w.Writer.Write(ctx, Orders, tombstones...)
}

// noteMarksOf adds the marks that cover a job to a set.
func (v *View) noteMarksOf(job *wire.Copy, set map[uint64]bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	v.eachMatch(&job.Job, func(s *shape, values []byte) {
		if m, found := s.findMark(values); found && m.covers(job.Born(), v.topics) {
			set[m.check] = true
		}
	})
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
