package inspect

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/status"
)

// FinishedJobs returns a page of the tracked jobs that have ended, the latest first and without
// their results, and the cursor of the next, or "". The filter's times bound when a job ended, and it cannot
// name headers. A job that was replayed may be listed for each of its ends.
func (in *Inspector) FinishedJobs(ctx context.Context, filter Filter, page Page) (jobs []JobStatus, next string, err error) {
	opened, err := page.open("finished jobs")
	if err == nil {
		err = filter.checkPlain("finished jobs")
	}
	switch {
	case err != nil:
		return nil, "", err
	case filter.Headers != nil:
		return nil, "", errors.New("finished jobs cannot be filtered by header, since a status has none")
	case in.cfg.DisableTimers:
		return nil, "", errors.New("workers without timers keep no statuses")
	}
	if _, err := admin.CheckTopic(ctx, in.client, in.names.Status, kmsg.ACLOperationRead); admin.Missing(err) {
		return nil, "", nil
	} else if err != nil {
		return nil, "", err
	}
	spans, err := kafkalog.Spans(ctx, in.client, in.names.Status)
	if err != nil {
		return nil, "", err
	}
	search := finishedSearch{in: in, page: opened, filter: filter, first: firstItems[JobStatus]{limit: opened.limit}}
	ends := make([]int64, len(spans))
	for i := range spans {
		if before := opened.from.Offsets[in.names.Status]; i < len(before) {
			spans[i].End = min(spans[i].End, before[i])
		}
		ends[i], search.total = spans[i].End, search.total+max(0, spans[i].End-spans[i].Start)
	}
	for _, span := range spans {
		if err := search.add(ctx, span); err != nil {
			return nil, "", err
		}
	}
	if !search.first.full() {
		return search.first.items, "", nil
	}
	for _, key := range search.first.keys[:opened.limit] {
		ends[key.Partition] = -key.Offset
	}
	opened.from.Offsets = map[string][]int64{in.names.Status: ends}
	return search.first.items[:opened.limit], opened.from.String(), nil
}

type finishedSearch struct {
	in              *Inspector
	page            openPage
	filter          Filter
	first           firstItems[JobStatus]
	searched, total int64
}

type finishedJob struct {
	JobStatus
	offset int64
}

// add reads a partition backwards, in growing stretches. Its records keep their own order
// whatever their times, so that an offset can say where the next page begins.
func (s *finishedSearch) add(ctx context.Context, span kafkalog.Span) error {
	earliest := int64(math.MaxInt64)
	for size := int64(s.page.limit+1) * 4; span.End > span.Start; size = min(size*roundGrowth, maxRound) {
		stretch := kafkalog.Span{Partition: span.Partition, Start: max(span.Start, span.End-size), End: span.End}
		jobs, err := s.lastMatches(ctx, stretch)
		if err != nil {
			return err
		}
		for _, job := range slices.Backward(jobs) {
			earliest = min(earliest, job.UpdatedAt.UnixMicro())
			if !s.first.add(sortKey{Micros: -earliest, Partition: span.Partition, Offset: -job.offset}, func() JobStatus { return job.JobStatus }) {
				return nil
			}
		}
		if len(jobs) > s.page.limit {
			return nil
		}
		span.End, s.searched = stretch.Start, s.searched+stretch.End-stretch.Start
		s.page.progress(s.searched, s.total)
	}
	return nil
}

// lastMatches returns as many as a page can use, in the order of the log.
func (s *finishedSearch) lastMatches(ctx context.Context, stretch kafkalog.Span) (jobs []finishedJob, err error) {
	for raw, err := range kafkalog.Read(ctx, s.in.client, s.in.names.Status, stretch) {
		if err != nil {
			return nil, err
		}
		r, err := status.Decode(raw)
		if err != nil || !r.State.Ended() || r.Expires.Before(time.Now()) || !s.filter.matchesJob(r.Kind, r.ID, r.Error, r.UpdatedAt) {
			continue
		}
		r.Result = nil
		jobs = append(jobs[max(0, len(jobs)-s.page.limit):], finishedJob{sightingOfStatus(&r).JobStatus, raw.Offset})
	}
	return jobs, nil
}
