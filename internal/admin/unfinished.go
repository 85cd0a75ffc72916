package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
)

// CheckDrained returns nil if no job of a group is queued, running or waiting.
func CheckDrained(ctx context.Context, client *kgo.Client, of topology.Set) error {
	if _, err := CheckTopic(ctx, client, of.Queue); err != nil {
		return err
	}
	return CheckNoJobs(ctx, client, of, nil)
}

// ErrUnfinished is in each error of [CheckNoJobs] that is about jobs.
var ErrUnfinished = errors.New("jobs are unfinished")

type unfinishedError struct{ error }

func (unfinishedError) Is(target error) bool { return target == ErrUnfinished }

func unfinished(format string, args ...any) error {
	return unfinishedError{fmt.Errorf(format, args...)}
}

// CheckNoJobs is [CheckDrained] for a queue whose topic may be gone. It leaves out the backlog of the ignored topics.
func CheckNoJobs(ctx context.Context, client *kgo.Client, of topology.Set, ignored []string) error {
	before, err := written(ctx, client, of)
	if err != nil {
		return err
	}
	for _, group := range of.ShareGroups() {
		if before[group.Topic] == 0 || slices.Contains(ignored, group.Topic) {
			continue
		}
		progress, err := ReadProgress(ctx, client, group.Name, group.Topic)
		if err != nil {
			return err
		}
		var backlog int64
		for _, p := range progress {
			backlog += p.Backlog()
		}
		if backlog > 0 {
			return unfinished("%d jobs are queued or running in %q", backlog, group.Topic)
		}
	}
	if before[of.Timers] > 0 {
		timers, err := waitlog.Count(ctx, client, of.Timers, wait.Timers)
		if err != nil {
			return err
		}
		if timers != (wait.Counts{}) {
			return unfinished("%d jobs are waiting and %d are running under a lease", timers.Waiting+timers.Paused+timers.Due, timers.Leases)
		}
	}
	if before[of.Gates] > 0 {
		gates, err := waitlog.Count(ctx, client, of.Gates, wait.Gates)
		if err != nil {
			return err
		}
		if gates != (wait.Counts{}) {
			const format = "%d jobs wait at gates or between steps, %d hold a permit or a ticket, and %d with steps are running"
			return unfinished(format, gates.Waiting+gates.Suspended+gates.Due, gates.Holding, gates.Leases)
		}
	}
	// A job that moved between the looks was missed, but it cannot move without a write.
	after, err := written(ctx, client, of)
	for topic := range after {
		if after[topic] != before[topic] && !slices.Contains(ignored, topic) {
			return unfinished("jobs are arriving in %q", topic)
		}
	}
	return err
}

// written returns how many records each topic has ever had; 0 if it does not exist.
func written(ctx context.Context, client *kgo.Client, of topology.Set) (map[string]int64, error) {
	counts := map[string]int64{}
	for _, topic := range []string{of.Queue, of.Retry, of.Timers, of.Gates} {
		if _, err := CheckTopic(ctx, client, topic); Missing(err) {
			continue
		}
		spans, err := kafkalog.Spans(ctx, client, topic)
		if err != nil {
			return nil, err
		}
		for _, span := range spans {
			counts[topic] += span.End
		}
	}
	return counts, nil
}
