package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/observe"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wire"
)

const longTransaction = time.Minute

// examineTransactions reports a transaction that holds a partition up.
func (d *doctor) examineTransactions(ctx context.Context, r *report, work topology.ShareGroup, p admin.Progress, window int64) (stalled bool, err error) {
	stable, err := kafkalog.StableEnd(ctx, d.queue.Client, work.Topic, p.Partition)
	if err != nil {
		return false, err
	}
	decided := kafkalog.Span{Partition: p.Partition, Start: max(p.Start, p.Unsettled), End: min(stable, p.End)}
	if decided.End < p.End {
		open, err := kafkalog.At(ctx, d.queue.Client, wire.Position{Topic: work.Topic, Partition: p.Partition, Offset: decided.End})
		if err == nil && time.Since(open.Timestamp) > longTransaction {
			r.add(Warning, harmBlocked, fmt.Sprintf("partition %d is held at offset %d by a transaction of producer %d that has been open for %v",
				p.Partition, decided.End, open.ProducerID, time.Since(open.Timestamp).Round(time.Second)),
				"end that transaction, or wait for its transaction.timeout.ms")
		}
	}
	if decided.End-decided.Start < window {
		return false, nil
	}
	if next, err := admin.FirstFrom(ctx, d.queue.Client, work.Topic, p, p.Frontier()); next == nil || !next.Attrs.IsTransactional() {
		return false, err
	}

	// The jobs before the run have most likely finished, but the broker does not say which.
	run, inDoubt := decided, 0
	for record, err := range d.committed(ctx, work.Topic, decided) {
		if err != nil {
			return false, err
		}
		if record.Offset >= p.Frontier() {
			run.End = record.Offset
			break
		}
		run.Start, inDoubt = record.Offset+1, inDoubt+1
	}
	if run.End-run.Start < window {
		return false, nil
	}
	remedy := fmt.Sprintf("stop the group's workers, and move its start in that partition to offset %d", run.End)
	fix := func(ctx context.Context) error { return d.skipAborted(ctx, work, run) }
	switch {
	case inDoubt > 0 && d.queue.Config.DisableTimers:
		remedy, fix = fmt.Sprintf("make sure that the jobs from offset %d on have run; then %s", decided.Start, remedy), nil
	case inDoubt > 0:
		remedy += fmt.Sprintf("; the last %d before the aborted jobs run again, as Kafka does not say whether they finished", inDoubt)
	}
	r.add(Fault, harmBlocked, fmt.Sprintf("partition %d is blocked at offset %d by aborted transactions up to offset %d, which is more than the window of %d; Kafka never gets past them",
		p.Partition, run.Start, run.End-1, window), remedy).Fix = fix
	return true, nil
}

// committed yields the records of a span that are in no open or aborted transaction. An error ends the sequence.
func (d *doctor) committed(ctx context.Context, topic string, span kafkalog.Span) iter.Seq2[*kgo.Record, error] {
	return func(yield func(*kgo.Record, error) bool) {
		for entry, err := range kafkalog.ReadOutcomes(ctx, d.queue.Client, topic, span) {
			if (err != nil || entry.Outcome == kafkalog.TxCommitted) && !yield(entry.Record, err) {
				return
			}
		}
	}
}

// skipAborted moves a group's start past a run, once the jobs that this passes over are in the retry topic.
func (d *doctor) skipAborted(ctx context.Context, work topology.ShareGroup, run kafkalog.Span) error {
	hasMembers := fmt.Errorf("group %q still has members; stop its workers first", work.Name)
	if members, err := d.queue.Members(ctx, work.Name, work.Topic); err != nil || members.Workers > 0 {
		return cmp.Or(err, hasMembers)
	}
	progress, err := d.queue.Progress(ctx, work.Name, work.Topic)
	if err != nil || progress[run.Partition].Unsettled >= run.End {
		return err
	}
	p := progress[run.Partition]
	passed := kafkalog.Span{Partition: run.Partition, Start: max(p.Start, p.Unsettled), End: run.Start}
	for record, err := range d.committed(ctx, work.Topic, passed) {
		if err == nil {
			err = d.queue.Requeue(ctx, d.queue.ParseJob(record, ""))
		}
		if err != nil {
			return err
		}
	}
	starts := kadm.Offsets{}
	starts.AddOffset(work.Topic, run.Partition, run.End, -1)
	altered, err := kadm.NewClient(d.queue.Client).AlterShareGroupOffsets(ctx, work.Name, starts)
	switch err = cmp.Or(err, altered.Error()); {
	case errors.Is(err, kerr.NonEmptyGroup):
		return hasMembers
	case err != nil:
		return observe.NameGroupACL(fmt.Errorf("move the start of group %q: %w", work.Name, err), "Read", work.Name)
	}
	return nil
}
