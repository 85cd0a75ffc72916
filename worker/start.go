package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/topology"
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
	if err = errors.Join(err, admin.CheckGroupTypes(ctx, client, w.names.ShareGroupNames()...)); err != nil {
		return err
	}

	for _, topic := range slices.Backward(w.names.WorkerTopics()) {
		err = errors.Join(err, w.prepareOwnTopic(ctx, topic, partitions))
	}
	if admin.Denied(err) {
		return fmt.Errorf("%w\n`shareq setup %s --group %s --dry-run` lists every right; or run without these topics: set DisableTimers (SHAREQ_DISABLE_TIMERS=true)",
			err, w.names.Queue, w.names.Group)
	}
	if err != nil {
		return err
	}

	w.rules = rules{timers: !w.cfg.DisableTimers}
	for _, group := range w.names.ShareGroups() {
		limits, warnings, err := admin.PrepareGroup(ctx, client, group)
		if err != nil {
			return err
		}
		w.warn(warnings)
		limit := cmp.Or(limits.Deliveries, w.cfg.DeliveryLimit)
		if limit == 0 && w.cfg.DisableTimers {
			return fmt.Errorf("cannot read the delivery limit of group %q, past which the broker drops a job; "+
				"state it as DeliveryLimit (SHAREQ_DELIVERY_LIMIT; Kafka's default is %d), or grant DescribeConfigs on the group", group.Name, usualDeliveryLimit)
		}
		limit, window := cmp.Or(limit, usualDeliveryLimit), cmp.Or(limits.Window, usualWindow)
		w.rules.deliveryLimit, w.window = min(limit, cmp.Or(w.rules.deliveryLimit, limit)), min(window, cmp.Or(w.window, window))
	}
	return w.kinds.complete(w.rules)
}

func (w *Worker) prepareOwnTopic(ctx context.Context, topic topology.Topic, queuePartitions int) error {
	client := w.store.client
	needed := topic.Access[topology.Worker].Required()
	_, err := admin.CheckTopic(ctx, client, topic.Name, needed...)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		if err = admin.CreateTopic(ctx, client, topic.Name, topic.Partitions(queuePartitions), topic.Settings); err == nil {
			w.log.Info("created a topic", "topic", topic.Name)
			if _, err = admin.CheckTopic(ctx, client, topic.Name, needed...); !admin.Denied(err) {
				return nil // a broker that has not heard of it yet soon will
			}
		}
	}
	if err != nil {
		return err
	}
	have, err := admin.TopicSettings(ctx, client, topic.Name)
	if err != nil {
		w.log.Warn("cannot check a topic's settings; grant DescribeConfigs on it", "topic", topic.Name, "error", err)
		return nil
	}
	warnings, err := admin.CompareTopic(topic.Name, have, topic.Settings)
	w.warn(warnings)
	return err
}

func (w *Worker) warn(warnings []string) {
	for _, warning := range warnings {
		w.log.Warn("a Kafka setting puts jobs at risk", "detail", warning)
	}
}
