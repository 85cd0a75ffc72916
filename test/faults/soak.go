package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/workload"
)

// soakPeriods is how many times a soak outlasts its topics' retention. It replaces one worker in each period.
const soakPeriods = 12

// period is what a soak has measured in one.
type period struct {
	takeover time.Duration    // from a worker's end until it, every partition and the timers have finished a new job
	bytes    map[string]int64 // the most that each topic has had, with all replicas
}

// soak runs a steady load of all that leaves state behind. Three workers live throughout, so that a leak shows.
func soak(ctx context.Context, s *suite) error {
	var periods []period
	sc := script{
		queue: "soak", rules: checker.Graceful, keep: s.soak / soakPeriods, sealed: true, tenants: true, batches: true, steps: someSteps,
		families: workload.Families{workload.Ordinary, workload.Gathered, workload.Ruled},
	}
	sc.during = func(ctx context.Context, t *trial) error {
		return t.amidFeatures(ctx, func() error {
			for len(periods) < soakPeriods {
				p, err := t.soakOnePeriod(ctx)
				if err != nil {
					return err
				}
				periods = append(periods, p)
				log.Printf("period %d: a takeover in %v; bytes %v", len(periods), p.takeover.Round(time.Millisecond), p.bytes)
			}
			return nil
		})
	}
	events, err := s.try(ctx, sc)
	if err != nil {
		return err
	}
	quarter := len(events) / 4 // the first is for warming up
	return errors.Join(
		checkFlat("median of the second quarter, then of the last", sizeOf(events[quarter:2*quarter], 50), sizeOf(events[3*quarter:], 50), 1.2),
		checkLevel(periods[soakPeriods/4:soakPeriods/2], periods[soakPeriods/4*3:]))
}

// shortLived returns the topics whose size must level off. The dead letters stay for the checker.
func (t *trial) shortLived() []topology.Topic {
	return slices.DeleteFunc(t.names.Topics(), func(topic topology.Topic) bool {
		return slices.Contains([]topology.TopicKind{topology.DeadLetterTopic, topology.LedgerTopic, topology.ControlTopic}, topic.Kind)
	})
}

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

func (t *trial) createShortLived(ctx context.Context) (err error) {
	for _, topic := range t.shortLived() {
		settings := topic.Settings
		settings["segment.ms"] = millis(t.script.keep / 5)
		if settings["cleanup.policy"] == "compact" {
			settings["delete.retention.ms"], settings["min.compaction.lag.ms"] = millis(t.script.keep), "0"
		} else {
			settings["retention.ms"] = millis(t.script.keep)
		}
		err = errors.Join(err, admin.CreateTopic(ctx, t.cluster.client, topic.Name, firstPartitions, settings))
	}
	return err
}

func (t *trial) soakOnePeriod(ctx context.Context) (p period, err error) {
	end := time.Now().Add(t.script.keep)
	if _, err := t.nodes[0].end(ctx, syscall.SIGTERM); err != nil {
		return p, err
	}
	leftAt := time.Now()
	if err := t.awaitResumption(ctx); err != nil {
		return p, err
	}
	p = period{takeover: time.Since(leftAt), bytes: map[string]int64{}}

	// The worker has just raised this to what its tasks ask for.
	retention := []kadm.AlterConfig{{Name: "retention.ms", Value: new(millis(t.script.keep))}}
	altered, err := t.cluster.admin.AlterTopicConfigs(ctx, retention, t.names.Status)
	for _, result := range altered {
		err = errors.Join(err, result.Err)
	}
	for more := true; more && err == nil; more = time.Now().Before(end) && idle.Sleep(ctx, 2*time.Second) {
		err = t.noteSizes(ctx, p.bytes)
	}
	return p, errors.Join(err, ctx.Err())
}

func (t *trial) noteSizes(ctx context.Context, most map[string]int64) error {
	dirs, err := t.cluster.admin.DescribeAllLogDirs(ctx, nil)
	now := map[string]int64{}
	dirs.Each(func(dir kadm.DescribedLogDir) {
		dir.Topics.Each(func(p kadm.DescribedLogDirPartition) { now[p.Topic] += p.Size })
	})
	for _, topic := range t.shortLived() {
		most[topic.Name] = max(most[topic.Name], now[topic.Name])
	}
	return err
}

// checkLevel compares the second quarter with the last. What grew steadily would be twice as large there.
func checkLevel(before, after []period) (problems error) {
	const factor = 1.5
	peak := func(periods []period, topic string) (bytes int64) {
		for _, p := range periods {
			bytes = max(bytes, p.bytes[topic])
		}
		return bytes
	}
	for _, topic := range slices.Sorted(maps.Keys(before[0].bytes)) {
		if was, is := peak(before, topic), peak(after, topic); is == 0 || float64(is) > factor*float64(was) {
			problems = errors.Join(problems, fmt.Errorf("topic %s went from %d bytes to %d", topic, was, is))
		}
	}
	median := func(periods []period) time.Duration {
		var takeovers []time.Duration
		for _, p := range periods {
			takeovers = append(takeovers, p.takeover)
		}
		return percentile(takeovers, 50)
	}
	if was, is := median(before), median(after); float64(is) > factor*float64(was) {
		problems = errors.Join(problems, fmt.Errorf("a takeover went from %v to %v", was, is))
	}
	return problems
}
