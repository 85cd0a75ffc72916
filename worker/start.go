package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/timer"
)

// Kafka's defaults, for a worker that may not read the settings in force.
const (
	usualDeliveryLimit = 5
	usualWindow        = 2000
)

// prepare checks the cluster, makes what the worker owns, and learns the limits.
func (w *Worker) prepare(ctx context.Context) error {
	client := w.store.client
	if err := admin.CheckCluster(ctx, client); err != nil {
		return err
	}
	partitions, err := admin.CheckTopic(ctx, client, w.names.Queue, kmsg.ACLOperationRead)
	if w.cfg.DeadLetterTopic != "" {
		_, letterErr := admin.CheckTopic(ctx, client, w.cfg.DeadLetterTopic, kmsg.ACLOperationWrite)
		err = errors.Join(err, letterErr)
	} else if w.cfg.OnDeadLetter == nil {
		w.log.Warn("there is no dead-letter topic, so a job that fails for good is only logged; set DeadLetterTopic (SHAREQ_DEAD_LETTER_TOPIC)")
	}
	if err = errors.Join(err, admin.CheckGroupTypes(ctx, client, w.shareGroups()...)); err != nil {
		return err
	}

	if !w.cfg.DisableTimers {
		err := errors.Join(
			w.prepareOwnTopic(ctx, w.names.Timers, partitions, timer.TopicSettings()),
			w.prepareOwnTopic(ctx, w.names.Retry, partitions, admin.RetrySettings()),
		)
		if admin.Denied(err) {
			return fmt.Errorf("%w\n`shareq setup %s --group %s --dry-run` lists every right; or run without these topics: set DisableTimers (SHAREQ_DISABLE_TIMERS=true)",
				err, w.names.Queue, w.names.Group)
		}
		if err != nil {
			return err
		}
	}

	w.rules = rules{timers: !w.cfg.DisableTimers}
	for _, group := range w.shareGroups() {
		topic := w.topicOf(group)
		limits, warnings, err := admin.PrepareGroup(ctx, client, group, topic, w.cfg.StartAtLatest && topic == w.names.Queue)
		if err != nil {
			return err
		}
		w.warn(warnings)
		limit := cmp.Or(limits.Deliveries, w.cfg.DeliveryLimit)
		if limit == 0 && w.cfg.DisableTimers {
			return fmt.Errorf("cannot read the delivery limit of group %q, past which the broker drops a job; "+
				"state it as DeliveryLimit (SHAREQ_DELIVERY_LIMIT; Kafka's default is %d), or grant DescribeConfigs on the group", group, usualDeliveryLimit)
		}
		limit, window := cmp.Or(limit, usualDeliveryLimit), cmp.Or(limits.Window, usualWindow)
		w.rules.deliveryLimit, w.window = min(limit, cmp.Or(w.rules.deliveryLimit, limit)), min(window, cmp.Or(w.window, window))
	}
	return w.kinds.complete(w.rules)
}

func (w *Worker) shareGroups() []string {
	if w.cfg.DisableTimers {
		return []string{w.names.Group}
	}
	return []string{w.names.Group, w.names.Retry}
}

func (w *Worker) topicOf(group string) string {
	if group == w.names.Group {
		return w.names.Queue
	}
	return w.names.Retry
}

func (w *Worker) prepareOwnTopic(ctx context.Context, topic string, queuePartitions int, want map[string]string) error {
	client := w.store.client
	rights := []kmsg.ACLOperation{kmsg.ACLOperationRead, kmsg.ACLOperationWrite}
	_, err := admin.CheckTopic(ctx, client, topic, rights...)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		if err = admin.CreateTopic(ctx, client, topic, admin.OwnPartitions(queuePartitions), want); err == nil {
			w.log.Info("created a topic", "topic", topic)
			if _, err = admin.CheckTopic(ctx, client, topic, rights...); !admin.Denied(err) {
				return nil // a broker that has not heard of it yet soon will
			}
		}
	}
	if err != nil {
		return err
	}
	have, err := admin.TopicSettings(ctx, client, topic)
	if err != nil {
		w.log.Warn("cannot check a topic's settings; grant DescribeConfigs on it", "topic", topic, "error", err)
		return nil
	}
	warnings, err := admin.CompareTopic(topic, have, want)
	w.warn(warnings)
	return err
}

func (w *Worker) warn(warnings []string) {
	for _, warning := range warnings {
		w.log.Warn("a Kafka setting puts jobs at risk", "detail", warning)
	}
}
