package inspect

import (
	"context"
	"errors"
	"fmt"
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
	State    JobState        // JobQueued, unless it is delayed, paused, cancelled or dead
	Due      time.Time       // if it is delayed
	Error    string          // of the last failure, if any

	MayHaveEnded bool // as in JobStatus
}

// QueuedJobs returns a page of the jobs that are waiting or running in the backlog, and the
// cursor of the next, or "". The oldest come first, as they will run. The filter's times
// bound when a job was enqueued. It reads little more than a page from each partition.
func (in *Inspector) QueuedJobs(ctx context.Context, filter Filter, page Page) (jobs []QueuedJob, next string, err error) {
	limit, from, err := page.open("queued jobs")
	if err != nil {
		return nil, "", err
	}
	if filter.Reasons != nil || filter.LetterState != LetterPending || filter.Wait != WaitAny {
		return nil, "", errors.New("queued jobs can be filtered only by kind, id, header and time")
	}
	view, err := in.readOrdersIfAny(ctx)
	if err != nil {
		return nil, "", err
	}
	first, offsets := firstItems[QueuedJob]{limit: limit}, map[string][]int64{}
	for _, group := range in.names.ShareGroups() {
		b, err := in.readBacklog(ctx, group)
		if err != nil {
			return nil, "", err
		}
		offsets[b.topic] = make([]int64, len(b.progress))
		copy(offsets[b.topic], from.Offsets[b.topic])
		for _, p := range b.progress {
			if err := in.addQueued(ctx, &first, &b, p, offsets[b.topic][p.Partition], filter, view); err != nil {
				return nil, "", err
			}
		}
	}
	if len(first.items) <= limit {
		return first.items, "", nil
	}
	jobs = first.items[:limit]
	for _, job := range jobs {
		offsets[job.Position.Topic][job.Position.Partition] = job.Position.Offset + 1
	}
	from.Offsets = offsets
	return jobs, from.String(), nil
}

// addQueued sorts a partition's records in their own order whatever their times, so that
// an offset can say where the next page begins.
func (in *Inspector) addQueued(ctx context.Context, first *firstItems[QueuedJob], b *backlog, p admin.Progress, from int64, filter Filter, view *control.View) error {
	span, latest := p.Unfinished(), int64(math.MinInt64)
	span.Start = max(span.Start, from)
	for record, err := range kafkalog.Read(ctx, in.client, b.topic, span) {
		if err != nil {
			return err
		}
		job := in.parseLive(record, b.topicID)
		message := in.message(job.Job)
		if !filter.matchesJob(job.Kind, job.ID, job.EnqueuedAt) || !filter.matchesHeaders(&message) {
			continue
		}
		latest = max(latest, record.Timestamp.UnixMicro())
		kept := first.add(sortKey{latest, fmt.Sprintf("%s/%d/%020d", b.topic, p.Partition, record.Offset)}, func() QueuedJob {
			l := look{sighting: sightingOfCopy(&job, JobQueued)}
			l.heed(view)
			detach(&message)
			message.Attempt = job.Attempts
			return QueuedJob{message, shareq.Position(wire.PositionOf(record)), l.State, l.Due, job.Error, mayHaveEnded(p, record.Offset)}
		})
		if !kept {
			break
		}
	}
	return nil
}
