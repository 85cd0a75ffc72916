package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/timer"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	defaultWindow = 2000 // Kafka's, for a group whose own cannot be read

	// stallWatch is longer than a worker takes to move a slow job out of the window.
	stallWatch = 4 * time.Second

	longTransaction = time.Minute
)

// settledAhead is how many offsets past the first unsettled one are done.
func settledAhead(p admin.Progress) int64 {
	if !p.Started() || p.Lag < 0 {
		return 0
	}
	return p.End - p.Unsettled - p.Lag
}

// crowded reports whether jobs lie beyond a window that is mostly done.
func crowded(p admin.Progress, window int64) bool {
	return settledAhead(p) >= window/2 && p.End-p.Unsettled > window && p.Lag > 1
}

// outrun is how many unfinished jobs retention has removed, at least.
func outrun(p admin.Progress) int64 {
	if !p.Started() {
		return 0
	}
	return max(p.Start-p.Unsettled-settledAhead(p), 0)
}

func (in *Inspector) examineBacklog(ctx context.Context, r *report, work workload, limits admin.Limits) {
	window := int64(cmp.Or(limits.Window, defaultWindow))
	progress, err := in.progress(ctx, work.group, work.topic)
	if r.fail(err) {
		return
	}
	members, err := in.members(ctx, work.group)
	if r.fail(err) {
		return
	}
	// examineGroup and examineTopic have reported settings that cannot be read.
	group, _ := admin.GroupSettings(ctx, in.client, work.group)
	topic, _ := admin.TopicSettings(ctx, in.client, work.topic)
	retention := time.Duration(topic.Int("retention.ms")) * time.Millisecond

	var backlog int64
	var oldest time.Duration
	var suspects []admin.Progress
	for _, p := range progress {
		backlog += p.Backlog()
		if lost := outrun(p); lost > 0 {
			r.add(Fault, fmt.Sprintf("partition %d: retention has removed %d unfinished jobs, from offset %d on", p.Partition, lost, p.Unsettled),
				"enqueue them again from their origin, and raise retention.ms or keep workers running", nil)
		}
		first, err := in.firstUnsettled(ctx, work.topic, p)
		if r.fail(err) {
			return
		}
		if first == nil {
			continue
		}
		oldest = max(oldest, time.Since(first.Timestamp))
		stalled := false
		if group[admin.Isolation].Value != "read_uncommitted" {
			if stalled, err = in.examineTransactions(ctx, r, work, p, window); r.fail(err) {
				return
			}
		}
		if !stalled && members > 0 && crowded(p, window) {
			suspects = append(suspects, p)
		}
	}
	if retention > 0 && oldest > retention/2 {
		r.add(Warning, fmt.Sprintf("the oldest unfinished job is %v old, and retention removes it at %v", oldest.Round(time.Second), retention),
			"raise retention.ms, and add workers", nil)
	}
	if members == 0 && backlog > 0 {
		r.add(Warning, fmt.Sprintf("%d jobs wait, and no worker with a free slot is in the group", backlog), "start a worker", nil)
	}
	if len(suspects) > 0 {
		r.fail(in.watchWindows(ctx, r, work, suspects, window))
	}
}

// watchWindows reports the partitions that still stand where they stood.
func (in *Inspector) watchWindows(ctx context.Context, r *report, work workload, suspects []admin.Progress, window int64) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(stallWatch):
	}
	now, err := in.progress(ctx, work.group, work.topic)
	if err != nil {
		return err
	}
	for _, p := range now {
		if !slices.ContainsFunc(suspects, func(was admin.Progress) bool {
			return was.Partition == p.Partition && was.Unsettled == p.Unsettled && settledAhead(p) <= settledAhead(was)
		}) {
			continue
		}
		record, err := in.firstUnsettled(ctx, work.topic, p)
		if err != nil {
			return err
		}
		if record == nil {
			continue
		}
		job, _ := wire.ParseJob(record) // the id and kind are there in any case
		if work.topic == in.names.Retry {
			retry, _ := wire.ParseCopy(record)
			job = retry.Job
		}
		r.add(Fault, fmt.Sprintf("partition %d is blocked at offset %d by job %q of kind %q: the window of %d offsets is used up, and %d jobs wait",
			p.Partition, p.Unsettled, job.ID, job.Kind, window, p.Lag-1),
			"let that job end, or restart the worker that holds it; workers with timers move a long job out of the window", nil)
	}
	return nil
}

// examineTransactions reports a transaction that holds a partition up.
func (in *Inspector) examineTransactions(ctx context.Context, r *report, work workload, p admin.Progress, window int64) (stalled bool, err error) {
	stable, err := kadm.NewClient(in.client).ListCommittedOffsets(ctx, work.topic)
	if err = errors.Join(err, stable.Error()); err != nil {
		return false, fmt.Errorf("list the stable offsets of topic %q: %w", work.topic, err)
	}
	decided := kafkalog.Span{Partition: p.Partition, Start: max(p.Start, p.Unsettled), End: min(stable[work.topic][p.Partition].Offset, p.End)}
	if decided.End < p.End {
		open, err := kafkalog.At(ctx, in.client, wire.Position{Topic: work.topic, Partition: p.Partition, Offset: decided.End})
		if err == nil && time.Since(open.Timestamp) > longTransaction {
			r.add(Warning, fmt.Sprintf("partition %d is held at offset %d by a transaction of producer %d that has been open for %v",
				p.Partition, decided.End, open.ProducerID, time.Since(open.Timestamp).Round(time.Second)),
				"end that transaction, or wait for its transaction.timeout.ms", nil)
		}
	}
	aborted, err := in.findAbortedRun(ctx, work.topic, decided, settledAhead(p), window)
	if err != nil || aborted.End-aborted.Start < window {
		return false, err
	}
	r.add(Fault, fmt.Sprintf("partition %d is blocked at offset %d by aborted transactions up to offset %d, which is more than the window of %d; Kafka never gets past them",
		p.Partition, aborted.Start, aborted.End-1, window),
		fmt.Sprintf("stop the group's workers, and move its start in that partition to offset %d", aborted.End),
		func(ctx context.Context) error { return in.moveStart(ctx, work, p.Partition, aborted.End) })
	return true, nil
}

// findAbortedRun returns the offsets from the start of a span that hold no committed record.
func (in *Inspector) findAbortedRun(ctx context.Context, topic string, span kafkalog.Span, _, window int64) (kafkalog.Span, error) {
	run := kafkalog.Span{Partition: span.Partition, Start: span.Start, End: span.Start}
	if span.End-span.Start < window {
		return run, nil
	}
	for record, err := range in.read(ctx, topic, span) {
		if err != nil || !record.Attrs.IsTransactional() {
			return run, err
		}
		break
	}
	// The markers show how far the reading has come where every record is left out.
	consumer, err := kgo.NewClient(slices.Concat(in.connection, []kgo.Opt{
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(100 * time.Millisecond),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {span.Partition: kgo.NewOffset().At(span.Start)}}),
	})...)
	if err != nil {
		return run, err
	}
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for run.End < span.End {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return run, fmt.Errorf("read the committed records of topic %q: %w", topic, err)
		}
		for record := range fetches.RecordsAll() {
			if !record.Attrs.IsControl() {
				run.End = record.Offset
				return run, nil
			}
			run.End = record.Offset + 1
		}
	}
	return run, nil
}

// moveStart only ever moves a group forward, in case it has moved since the diagnosis.
func (in *Inspector) moveStart(ctx context.Context, work workload, partition int32, to int64) error {
	progress, err := in.progress(ctx, work.group, work.topic)
	if err != nil || progress[partition].Unsettled >= to {
		return err
	}
	starts := kadm.Offsets{}
	starts.AddOffset(work.topic, partition, to, -1)
	altered, err := kadm.NewClient(in.client).AlterShareGroupOffsets(ctx, work.group, starts)
	switch err = cmp.Or(err, altered.Error()); {
	case errors.Is(err, kerr.NonEmptyGroup):
		return fmt.Errorf("group %q still has members; stop its workers first", work.group)
	case err != nil:
		return nameGroupRight(fmt.Errorf("move the start of group %q: %w", work.group, err), "Read", work.group)
	}
	return nil
}

func (in *Inspector) examineTimers(ctx context.Context, r *report) {
	if r.fail(in.checkGroupRead(ctx, in.names.Timers)) {
		return
	}
	const late = time.Minute
	var overdue, dead int
	r.fail(in.eachTimer(ctx, Filter{}, func(t Timer, _ timer.Entry, _ wire.Copy) bool {
		if time.Since(t.Due) > late {
			overdue++
		}
		if t.State == TimerDead {
			dead++
		}
		return true
	}))
	if overdue > 0 {
		r.add(Warning, fmt.Sprintf("%d timers are more than %v overdue", overdue, late), "start a worker; if one runs, its log says why it cannot fire them", nil)
	}
	if dead > 0 {
		r.add(Warning, fmt.Sprintf("%d dead letters wait as timers, because their topic could not be written", dead), "mend the dead-letter topic; they move there by themselves", nil)
	}
}
