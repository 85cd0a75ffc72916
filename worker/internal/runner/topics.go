package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/registry"
	"github.com/shareq-go/shareq/internal/topology"
)

// prepareOwnTopics makes sure of all that a worker with timers needs. It does so whatever features
// the mux uses, because any producer can send a batch, and any operator an order.
func (r *Runner) prepareOwnTopics(ctx context.Context, queuePartitions int) error {
	names := r.cfg.Names
	if names.DisableTimers {
		return nil
	}
	err := admin.CheckGroupRead(ctx, r.control, names.Gates)
	// The timers topic comes before the retry topic, since it is what tells the latter from a queue.
	for _, topic := range slices.Backward(names.WorkerTopics()) {
		err = errors.Join(err, r.prepareOwnTopic(ctx, topic, queuePartitions))
	}
	if admin.Denied(err) {
		return fmt.Errorf("%w\n`shareq setup %s --group %s --dry-run` lists every ACL; "+
			"or run without these topics: set DisableTimers (SHAREQ_DISABLE_TIMERS=true)", err, names.Queue, names.Group)
	}
	if err != nil {
		return err
	}
	if r.store.statusPartitions, err = admin.RequireTopic(ctx, r.control, names.Status); err != nil {
		return err
	}
	r.store.gatePartitions, err = admin.RequireTopic(ctx, r.control, names.Gates)
	return err
}

func (r *Runner) prepareOwnTopic(ctx context.Context, topic topology.Topic, queuePartitions int) error {
	keepStatus := r.longestStatus()
	if topic.Kind == topology.StatusTopic && keepStatus > topology.StatusRetention {
		topic.Settings["retention.ms"] = strconv.FormatInt(keepStatus.Milliseconds(), 10)
	}
	if created, err := r.createIfMissing(ctx, topic, queuePartitions); created || err != nil {
		return err
	}
	have, err := admin.TopicSettings(ctx, r.control, topic.Name)
	if err != nil {
		r.cfg.Log.Warn("cannot check a topic's settings; grant DescribeConfigs on it", "topic", topic.Name, "error", err)
		return nil
	}
	warnings, err := admin.CompareTopic(topic, have)
	r.warn(warnings)
	if err != nil || topic.Kind != topology.StatusTopic {
		return err
	}
	if retention := have.Retention(); retention > 0 && retention < keepStatus {
		if err := r.raiseStatusRetention(ctx, retention, keepStatus); err != nil {
			return err
		}
	}
	if have.Compacts() {
		r.endStatusCompaction(ctx)
	}
	return nil
}

// endStatusCompaction does not keep a worker from starting, as no job depends on it.
func (r *Runner) endStatusCompaction(ctx context.Context) {
	topic := r.cfg.Names.Status
	if err := admin.SetTopicSetting(ctx, r.control, topic, "cleanup.policy", "delete"); err != nil {
		r.cfg.Log.Warn("compaction keeps results for much longer than retention.ms; run `shareq doctor --fix`", "topic", topic, "error", err)
		return
	}
	r.cfg.Log.Info("turned compaction off, so that results go after retention.ms", "topic", topic)
}

// longestStatus returns the longest time for which a task keeps its statuses.
func (r *Runner) longestStatus() (longest time.Duration) {
	for _, kind := range registry.Of(r.cfg.Mux).Kinds {
		longest = max(longest, kind.KeepStatus)
	}
	return longest
}

func (r *Runner) raiseStatusRetention(ctx context.Context, from, to time.Duration) error {
	topic, millis := r.cfg.Names.Status, strconv.FormatInt(to.Milliseconds(), 10)
	if err := admin.SetTopicSetting(ctx, r.control, topic, "retention.ms", millis); err != nil {
		return admin.Remedy(err, fmt.Sprintf("a task keeps its statuses for %v, but topic %q removes them after %v", to, topic, from),
			fmt.Sprintf("set retention.ms=%s on it, grant AlterConfigs on it, or give WithStatus a shorter time", millis))
	}
	r.cfg.Log.Info("raised a topic's retention for a task's statuses", "topic", topic, "retention", to)
	return nil
}

// prepareLetterTopic creates the default dead-letter topic. One that the user has named must exist,
// so that a mistyped name is found.
func (r *Runner) prepareLetterTopic(ctx context.Context) error {
	if r.cfg.DeadLetterTopic != "" || r.cfg.DisableDeadLetters {
		return nil
	}
	if _, err := r.createIfMissing(ctx, r.cfg.Names.DeadLetterTopic(), 1); err != nil {
		return fmt.Errorf("jobs that fail for good would be lost: %w\nor name another topic in DeadLetterTopic (SHAREQ_DEAD_LETTER_TOPIC); "+
			"or, to only log them, set DisableDeadLetters (SHAREQ_DISABLE_DEAD_LETTERS=true)", err)
	}
	return nil
}

// createIfMissing also checks that the worker may use the topic.
func (r *Runner) createIfMissing(ctx context.Context, topic topology.Topic, queuePartitions int) (created bool, err error) {
	needed := topic.Access[topology.Worker].Required()
	if _, err := admin.CheckTopic(ctx, r.control, topic.Name, needed...); !admin.Missing(err) {
		return false, err
	}
	made, err := admin.CreateTopicFor(ctx, r.control, r.cfg.Names.Queue, topic, topic.Partitions(queuePartitions))
	if admin.Denied(err) {
		// Set-up may have created it a moment ago, and the broker that was asked not have heard of it.
		if _, again := admin.RequireTopic(ctx, r.control, topic.Name, needed...); !admin.Missing(again) {
			return false, again
		}
	}
	if err != nil {
		return false, err
	}
	r.cfg.Log.Info("created a topic", "topic", topic.Name)
	r.warn(made.Warnings)
	if _, err := admin.CheckTopic(ctx, r.control, topic.Name, needed...); admin.Denied(err) {
		return true, err // any other error comes from a broker that has yet to hear of the topic
	}
	return true, nil
}
