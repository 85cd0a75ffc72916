package jobview

import (
	"context"
	"iter"
	"math"
	"time"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/observe"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wire"
)

// maxWindow is the most that a broker can allow for share.partition.max.record.locks.
const maxWindow = 10_000

// backlog is the records of one topic that its group may have yet to settle.
type backlog struct {
	queue          *observe.Queue
	topic, topicID string
	progress       []admin.Progress
}

// readBacklog returns an empty one for a retry topic that the first worker has yet to create.
func readBacklog(ctx context.Context, q *observe.Queue, of topology.ShareGroup) (b *backlog, err error) {
	b = &backlog{queue: q, topic: of.Topic}
	if b.progress, err = q.Progress(ctx, of.Name, of.Topic); admin.Missing(err) && of.Topic == q.Names.Retry {
		return b, nil
	}
	if err != nil {
		return nil, err
	}
	if id := b.progress[0].TopicID; id != [16]byte{} { // which, unlike the client's metadata, is never old
		b.topicID = wire.FormatTopicID(id)
		return b, nil
	}
	b.topicID, err = kafkalog.TopicID(ctx, q.Client, wire.Position{Topic: of.Topic})
	return b, err
}

// jobOf takes a record that the group may run. Past the window, nothing has been delivered. The start
// that Kafka reports is a write behind, so what is settled is counted in.
func (b *backlog) jobOf(entry kafkalog.Entry, p admin.Progress) *Job {
	state, isCommitted := status.Queued, entry.Outcome == kafkalog.TxCommitted
	if !isCommitted {
		state = status.Waiting
	}
	job := OfCopy(new(b.queue.ParseJob(entry.Record, b.topicID)), state).storedIn(Backlog, entry.Record)
	if b.topic == b.queue.Names.Queue {
		job.WrittenAt = time.Time{}
	}
	job.mayBeFetched = isCommitted && entry.Offset < p.Frontier()+maxWindow
	job.MayHaveEnded = job.mayBeFetched && p.SettledAhead() > 0
	job.isAtFront = entry.Offset < p.Frontier()
	return job
}

// scanBacklogs adds the first jobs of the backlogs. It reads little more than those from each partition, unless the filter rules jobs out.
func (s *search) scanBacklogs(ctx context.Context, from *Cursor, first *First[*Job]) error {
	first.After = nil // the offsets stand for it
	if from.Offsets == nil {
		from.Offsets = map[string][]int64{}
	}
	var backlogs []*backlog
	var scan backlogScan
	if s.listsRunning() && s.needsWholeBacklog() {
		a, err := s.activity()
		if err != nil {
			return err
		}
		scan.listed = a.running
	}
	for _, group := range s.queue.Names.ShareGroups() {
		if !s.needsWholeBacklog() && !s.needsUnusualJobs(group.Topic) {
			continue
		}
		b, err := readBacklog(ctx, s.queue, group)
		if err != nil {
			return err
		}
		offsets := make([]int64, len(b.progress))
		copy(offsets, from.Offsets[b.topic])
		backlogs, from.Offsets[b.topic] = append(backlogs, b), offsets
		for _, p := range b.progress {
			scan.total += max(0, p.Unfinished().End-max(p.Unfinished().Start, offsets[p.Partition]))
		}
	}
	for _, b := range backlogs {
		for _, p := range b.progress {
			span := p.Unfinished()
			span.Start = max(span.Start, from.Offsets[b.topic][p.Partition])
			entries := admin.ReadJobs(ctx, s.queue.Client, b.topic, p, span)
			if !s.needsWholeBacklog() {
				entries = s.backlogs[b.topic].unusualJobs(ctx, b, p, span)
			}
			hasAny, err := s.scanPartition(b, p, entries, &scan, first)
			if err != nil {
				return err
			}
			if !hasAny { // so that later rounds and pages do not search it again
				from.Offsets[b.topic][p.Partition] = max(span.Start, span.End)
			}
		}
	}
	return nil
}

func (s *search) needsWholeBacklog() bool {
	states, counts := s.filter.States, s.orders.Counts()
	mayBeQueued := !s.orders.QueuePaused() || counts.Marks > 0 || states.Allows(status.Paused, status.Running)
	return (states.Allows(status.Queued) && mayBeQueued) || (counts.Pauses > 0 && states[status.Paused]) || (counts.Marks > 0 && states[status.Cancelled])
}

// needsUnusualJobs reports whether a topic can have a job in one of the filter's states, other than by an order.
func (s *search) needsUnusualJobs(topic string) bool {
	if topic == s.queue.Names.Queue {
		return s.filter.States.Allows(status.Scheduled, status.Waiting)
	}
	return s.filter.States.Allows(status.Scheduled, status.Retrying, status.Waiting, status.Dead, status.Cancelled, status.Skipped)
}

// progressEvery is how many records a scan reads between two reports.
const progressEvery = 10_000

type backlogScan struct {
	searched, total int64
	listed          map[string]runningJob // by id, in the section before
}

// scanPartition sorts a partition's records in their own order whatever their times, so that an offset can say where the next page begins.
func (s *search) scanPartition(b *backlog, p admin.Progress, entries iter.Seq2[kafkalog.Entry, error], scan *backlogScan, first *First[*Job]) (hasAny bool, err error) {
	latest := int64(math.MinInt64)
	for entry, err := range entries {
		if err != nil {
			return false, err
		}
		if scan.searched++; scan.searched%progressEvery == 0 {
			s.progress(scan.searched, scan.total)
		}
		job := s.sift(b.jobOf(entry, p))
		if job == nil {
			continue
		}
		if _, isListed := scan.listed[job.ID]; isListed && job.mayBeFetched {
			continue
		}
		hasAny, latest = true, max(latest, entry.Timestamp.UnixMicro())
		key := Key{Micros: latest, Name: b.topic, Partition: p.Partition, Offset: entry.Offset}
		if !first.Add(key, func() *Job { return job.Detach(s.page.MaxValueBytes) }) {
			break
		}
	}
	return hasAny, nil
}
