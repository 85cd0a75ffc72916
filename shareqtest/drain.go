package shareqtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker"
)

const (
	drainPause = 10 * time.Millisecond
	maxNamed   = 20
)

// Drain waits until every job of the configuration's queues and group has succeeded, failed for
// good, or been cancelled or skipped, delayed jobs and retries included. If ctx ends first, or a
// worker fails, the error names the jobs that are left, with their last errors.
func (b *Broker) Drain(ctx context.Context, cfg worker.Config) error {
	reads := context.WithoutCancel(ctx)
	for start := time.Now(); ; {
		changed := b.traffic.nextChange()
		names, left := b.firstUndrained(reads, cfg)
		select {
		case <-changed: // a job of a later queue may have enqueued to one that was looked at before
		default:
			if left == nil {
				return nil
			}
		}
		select {
		case <-ctx.Done():
		case <-b.failed.Done():
		case <-changed:
			time.Sleep(drainPause)
		case <-time.After(drainPause + time.Since(start)/4): // the broker archives a record without a request
		}
		if ended := errors.Join(ctx.Err(), context.Cause(b.failed)); ended != nil && left != nil {
			return fmt.Errorf("shareqtest: not drained: %w\n%s%w", left, b.describeLeft(reads, names, cfg.Group), ended)
		}
	}
}

func (b *Broker) firstUndrained(ctx context.Context, cfg worker.Config) (topology.Set, error) {
	queues, err := b.queuesOf(ctx, cfg)
	for _, names := range queues {
		names.DisableTimers = false // timers that an earlier worker left count too
		if left := admin.CheckDrained(ctx, b.client, names); left != nil {
			return names, left
		}
	}
	return topology.Set{}, err
}

// jobKey is a job as one group runs it. The group is the configuration's, so it may be empty.
type jobKey struct {
	group, id string
	source    wire.Position
}

// leftJob is a job that has not ended.
type leftJob struct {
	wire.Copy
	state string
}

// describeLeft returns a line for each job that is left. It shows no payload.
func (b *Broker) describeLeft(ctx context.Context, names topology.Set, group string) string {
	jobs, queuedErr := b.queuedJobs(ctx, names)
	waiting, waitingErr := b.timerJobs(ctx, names)
	gated, gatedErr := b.gateJobs(ctx, names)
	jobs = slices.Concat(jobs, waiting, gated)

	var text strings.Builder
	if b.readOrders(ctx, names).QueuePaused() {
		fmt.Fprintf(&text, "\tqueue %q is paused\n", names.Queue)
	}
	for _, job := range jobs[:min(len(jobs), maxNamed)] {
		fmt.Fprintf(&text, "\tjob %q of kind %q %s", job.ID, job.Kind, job.state)
		job.Error = job.Seal().HideText(job.Error)
		if last, ok := b.lastErrors.Load(jobKey{group, job.ID, job.Source}); ok {
			job.Error = last.(string)
		}
		if job.Error != "" {
			fmt.Fprintf(&text, "; its last error: %.300q", job.Error)
		}
		text.WriteString("\n")
	}
	if len(jobs) > maxNamed {
		fmt.Fprintf(&text, "\tand %d more\n", len(jobs)-maxNamed)
	}
	if err := errors.Join(queuedErr, waitingErr, gatedErr); err != nil {
		fmt.Fprintf(&text, "\tnot all could be listed: %v\n", err)
	}
	return text.String()
}

func (b *Broker) queuedJobs(ctx context.Context, names topology.Set) (jobs []leftJob, err error) {
	for _, group := range names.ShareGroups() {
		progress, err := admin.ReadProgress(ctx, b.client, group.Name, group.Topic)
		if errors.Is(err, kerr.UnknownTopicOrPartition) { // no worker with timers has run
			continue
		}
		if err != nil {
			return jobs, err
		}
		topicID, err := kafkalog.TopicID(ctx, b.client, wire.Position{Topic: group.Topic})
		if err != nil {
			return jobs, err
		}
		for _, p := range progress {
			p.Start = max(p.Start, p.Unsettled)
			for entry, err := range admin.ReadJobs(ctx, b.client, group.Topic, p, p.Span) {
				if err != nil {
					return jobs, err
				}
				record := entry.Record
				if b.traffic.isFinished(groupRecord{group.Name, topicID, record.Partition, record.Offset}) {
					continue
				}
				job := leftJob{state: "is queued or running"}
				if group.Topic == names.Retry {
					job.Copy, _ = wire.ParseCopy(record) // a malformed job still has a name
				} else {
					job.Job, _ = wire.ParseJob(record)
				}
				jobs = append(jobs, job)
			}
		}
	}
	return jobs, nil
}

func (b *Broker) timerJobs(ctx context.Context, names topology.Set) (jobs []leftJob, err error) {
	for entry, err := range waitlog.Timers(ctx, b.client, names.Timers) {
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			break
		}
		if err != nil {
			return jobs, err
		}
		job := leftJob{state: "is running"}
		job.Copy, _ = wire.ParseCopy(entry.Record)
		if entry.IsPaused() {
			job.state = "is paused"
		} else if !entry.Lease {
			job.state = fmt.Sprintf("waits %v more for attempt %d", max(time.Until(entry.Due), 0).Round(time.Millisecond), job.Attempts+1)
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

func (b *Broker) gateJobs(ctx context.Context, names topology.Set) (jobs []leftJob, err error) {
	if _, err := admin.CheckTopic(ctx, b.client, names.Gates); admin.Missing(err) {
		return nil, nil
	}
	for entry, err := range waitlog.Entries(ctx, b.client, names.Gates) {
		if err != nil {
			return jobs, err
		}
		if !entry.Holding { // a holder's job is elsewhere
			jobs = append(jobs, leftJob{entry.Job, describeWait(&entry)})
		}
	}
	return jobs, nil
}

func describeWait(entry *wait.StoredEntry) string {
	if entry.Rule.Type != rule.Steps {
		return fmt.Sprintf("waits for %v", entry.Rule.ID)
	}
	steps, _ := journal.Parse(entry.Job.Journal) // one that is damaged has no step
	switch pending := steps.Pending(); {
	case pending == nil:
		return fmt.Sprintf("has done %d steps, and is running or waits for its next run", len(steps.Steps))
	case pending.Type == journal.Signal:
		return fmt.Sprintf("waits in step %q for the signal %q", pending.Name, pending.Signal)
	case pending.Type == journal.Call:
		return fmt.Sprintf("waits in step %q for its children", pending.Name)
	default:
		return fmt.Sprintf("sleeps in step %q for %v more", pending.Name, max(time.Until(pending.Until), 0).Round(time.Millisecond))
	}
}
