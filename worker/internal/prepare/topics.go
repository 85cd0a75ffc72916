package prepare

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/topology"
)

// prepareOwnTopics makes sure of all that a worker with timers needs. It does so whatever features
// the mux uses, because any producer can send a batch, and any operator an order.
func (q Queue) prepareOwnTopics(ctx context.Context, queuePartitions int) error {
	names := q.Names
	if names.DisableTimers {
		return nil
	}
	topics := names.WorkerTopics()
	problems := make([]error, len(topics))
	var preparing sync.WaitGroup // a new topic takes some tenths of a second to have leaders
	for i, topic := range topics {
		if topic.Name != names.Retry {
			preparing.Go(func() { problems[i] = q.prepareOwnTopic(ctx, topic, queuePartitions) })
		}
	}
	preparing.Wait()
	// The retry topic comes last, since only the timers topic tells it from a queue.
	retry := slices.IndexFunc(topics, func(topic topology.Topic) bool { return topic.Name == names.Retry })
	problems[retry] = q.prepareOwnTopic(ctx, topics[retry], queuePartitions)
	err := errors.Join(admin.CheckGroupRead(ctx, q.Client, names.Gates), errors.Join(problems...))
	if admin.Denied(err) {
		return fmt.Errorf("%w\n`shareq setup %s --group %s --dry-run` lists every ACL; "+
			"or run without these topics: set DisableTimers (SHAREQ_DISABLE_TIMERS=true)", err, names.Queue, names.Group)
	}
	return err
}

func (q Queue) prepareOwnTopic(ctx context.Context, topic topology.Topic, queuePartitions int) error {
	keepStatus := q.KeepStatus
	if topic.Kind == topology.StatusTopic && keepStatus > status.DefaultKeep {
		topic.Settings["retention.ms"] = strconv.FormatInt(keepStatus.Milliseconds(), 10)
	}
	if created, err := q.createIfMissing(ctx, topic, queuePartitions); created || err != nil {
		return err
	}
	have, err := admin.TopicSettings(ctx, q.Client, topic.Name)
	if err != nil {
		q.Log.Warn("cannot check a topic's settings; grant DescribeConfigs on it", "topic", topic.Name, "error", err)
		return nil
	}
	warnings, err := admin.CompareTopic(admin.SizedForQueue(ctx, q.Client, q.Names.Queue, topic, have), have)
	q.warn(warnings)
	if err != nil || topic.Kind != topology.StatusTopic {
		return err
	}
	if retention := have.Retention(); retention > 0 && retention < keepStatus {
		if err := q.raiseStatusRetention(ctx, retention, keepStatus); err != nil {
			return err
		}
	}
	if have.Compacts() {
		q.endStatusCompaction(ctx)
	}
	return nil
}

// endStatusCompaction does not keep a worker from starting, as no job depends on it.
func (q Queue) endStatusCompaction(ctx context.Context) {
	topic := q.Names.Status
	if err := admin.SetTopicSetting(ctx, q.Client, topic, "cleanup.policy", "delete"); err != nil {
		q.Log.Warn("compaction keeps results for much longer than retention.ms; run `shareq doctor --fix`", "topic", topic, "error", err)
		return
	}
	q.Log.Info("turned compaction off, so that results go after retention.ms", "topic", topic)
}

func (q Queue) raiseStatusRetention(ctx context.Context, from, to time.Duration) error {
	topic, millis := q.Names.Status, strconv.FormatInt(to.Milliseconds(), 10)
	if err := admin.SetTopicSetting(ctx, q.Client, topic, "retention.ms", millis); err != nil {
		return admin.Remedy(err, fmt.Sprintf("a task keeps its statuses for %v, but topic %q removes them after %v", to, topic, from),
			fmt.Sprintf("set retention.ms=%s on it, grant AlterConfigs on it, or give WithStatus a shorter time", millis))
	}
	q.Log.Info("raised a topic's retention for a task's statuses", "topic", topic, "retention", to)
	return nil
}

// prepareLetterTopic creates the default dead-letter topic. One that the user has named must exist,
// so that a mistyped name is found.
func (q Queue) prepareLetterTopic(ctx context.Context) error {
	if q.DeadLetterTopic != "" || q.DisableDeadLetters {
		return nil
	}
	if _, err := q.createIfMissing(ctx, q.Names.DeadLetterTopic(), 1); err != nil {
		return fmt.Errorf("jobs that fail for good would be lost: %w\nor name another topic in DeadLetterTopic (SHAREQ_DEAD_LETTER_TOPIC); "+
			"or, to only log them, set DisableDeadLetters (SHAREQ_DISABLE_DEAD_LETTERS=true)", err)
	}
	return nil
}

// createIfMissing also checks that the worker may use the topic.
func (q Queue) createIfMissing(ctx context.Context, topic topology.Topic, queuePartitions int) (created bool, err error) {
	needed := topic.Access[topology.Worker].Required()
	if _, err := admin.CheckTopic(ctx, q.Client, topic.Name, needed...); !admin.Missing(err) {
		return false, err
	}
	made, err := admin.CreateTopicFor(ctx, q.Client, q.Names.Queue, topic, topic.Partitions(queuePartitions))
	if admin.Denied(err) {
		// Set-up may have created it a moment ago, and the broker that was asked not have heard of it.
		if _, again := admin.RequireTopic(ctx, q.Client, topic.Name, needed...); !admin.Missing(again) {
			return false, again
		}
	}
	if err != nil {
		return false, err
	}
	q.Log.Info("created a topic", "topic", topic.Name)
	q.warn(made.Warnings)
	if _, err := admin.CheckTopic(ctx, q.Client, topic.Name, needed...); admin.Denied(err) {
		return true, err // any other error comes from a broker that has yet to hear of the topic
	}
	return true, nil
}
