package inspect

import (
	"context"
	"math"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/wire"
)

// QueuedJob is a job in the queue's topic or the retry topic. Its Attempt is the number
// of attempts that were spent before its record was written.
type QueuedJob struct {
	shareq.Message
	Position shareq.Position // of that record
	State    JobState        // JobQueued, unless it is delayed, paused, cancelled, dead or waiting for its transaction
	Due      time.Time       // if it is delayed
	Error    string          // of the last failure, if any

	MayHaveEnded bool // as in JobStatus
}

// QueuedJobs returns a page of the jobs that are waiting or running in the backlog, and the
// cursor of the next, or "". The oldest come first, as they will run. The filter's times
// bound when a job was enqueued. It reads little more than a page from each partition,
// unless the filter rules jobs out.
func (in *Inspector) QueuedJobs(ctx context.Context, filter Filter, page Page) (jobs []QueuedJob, next string, err error) {
	opened, err := page.open("queued jobs")
	if err != nil {
		return nil, "", err
	}
	if err := filter.checkPlain("queued jobs"); err != nil {
		return nil, "", err
	}
	view, err := in.readOrdersIfAny(ctx)
	if err != nil {
		return nil, "", err
	}
	search := queuedSearch{in: in, page: opened, filter: filter, view: view, first: firstItems[QueuedJob]{limit: opened.limit}}
	var backlogs []backlog
	offsets := map[string][]int64{}
	for _, group := range in.names.ShareGroups() {
		b, err := in.readBacklog(ctx, group)
		if err != nil {
			return nil, "", err
		}
		backlogs, offsets[b.topic] = append(backlogs, b), make([]int64, len(b.progress))
		copy(offsets[b.topic], opened.from.Offsets[b.topic])
		for _, p := range b.progress {
			search.total += max(0, p.Unfinished().End-max(p.Unfinished().Start, offsets[b.topic][p.Partition]))
		}
	}
	for _, b := range backlogs {
		for _, p := range b.progress {
			if err := search.add(ctx, &b, p, offsets[b.topic][p.Partition]); err != nil {
				return nil, "", err
			}
		}
	}
	if !search.first.full() {
		return search.first.items, "", nil
	}
	jobs = search.first.items[:opened.limit]
	for _, job := range jobs {
		offsets[job.Position.Topic][job.Position.Partition] = job.Position.Offset + 1
	}
	opened.from.Offsets = offsets
	return jobs, opened.from.String(), nil
}

// progressEvery is how many records a plain scan reads between two reports.
const progressEvery = 10_000

type queuedSearch struct {
	in              *Inspector
	page            openPage
	filter          Filter
	view            *control.View
	first           firstItems[QueuedJob]
	searched, total int64
}

// add sorts a partition's records in their own order whatever their times, so that
// an offset can say where the next page begins.
func (s *queuedSearch) add(ctx context.Context, b *backlog, p admin.Progress, from int64) error {
	span, latest := p.Unfinished(), int64(math.MinInt64)
	span.Start = max(span.Start, from)
	for entry, err := range admin.ReadJobs(ctx, s.in.client, b.topic, p, span) {
		if err != nil {
			return err
		}
		record := entry.Record
		if s.searched++; s.searched%progressEvery == 0 {
			s.page.progress(s.searched, s.total)
		}
		job := s.in.parseLive(record, b.topicID)
		message := s.in.message(job.Job)
		if !s.filter.matchesJob(job.Kind, job.ID, job.Error, job.EnqueuedAt) || !s.filter.matchesHeaders(&message) {
			continue
		}
		latest = max(latest, record.Timestamp.UnixMicro())
		kept := s.first.add(sortKey{latest, b.topic, p.Partition, record.Offset}, func() QueuedJob {
			l := look{sighting: sightingOfCopy(&job, stateInBacklog(entry.Outcome))}
			l.applyOrders(s.view)
			s.page.keep(&message)
			message.Attempt = job.Attempts
			return QueuedJob{
				Message: message, Position: shareq.Position(wire.PositionOf(record)), State: l.State, Due: l.Due, Error: job.Error,
				MayHaveEnded: entry.Outcome == kafkalog.TxCommitted && mayHaveEnded(p, record.Offset),
			}
		})
		if !kept {
			break
		}
	}
	return nil
}
