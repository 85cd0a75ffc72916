package runner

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
func (r *Runner) prepare(ctx context.Context) error {
	client := r.store.client
	if err := admin.CheckCluster(ctx, client); err != nil {
		return err
	}
	partitions, err := admin.CheckTopic(ctx, client, r.cfg.Names.Queue, kmsg.ACLOperationRead)
	if r.cfg.DeadLetterTopic != "" {
		_, letterErr := admin.CheckTopic(ctx, client, r.cfg.DeadLetterTopic, kmsg.ACLOperationWrite)
		err = errors.Join(err, letterErr)
	} else if r.cfg.OnDeadLetter == nil {
		r.cfg.Log.Warn("there is no dead-letter topic, so a job that fails for good is only logged; set DeadLetterTopic (SHAREQ_DEAD_LETTER_TOPIC)")
	}
	if err = errors.Join(err, admin.CheckGroupTypes(ctx, client, r.cfg.Names.ShareGroupNames()...)); err != nil {
		return err
	}

	for _, topic := range slices.Backward(r.cfg.Names.WorkerTopics()) {
		err = errors.Join(err, r.prepareOwnTopic(ctx, topic, partitions))
	}
	if admin.Denied(err) {
		return fmt.Errorf("%w\n`shareq setup %s --group %s --dry-run` lists every ACL; or run without these topics: set DisableTimers (SHAREQ_DISABLE_TIMERS=true)",
			err, r.cfg.Names.Queue, r.cfg.Names.Group)
	}
	if err != nil {
		return err
	}

	for _, group := range r.cfg.Names.ShareGroups() {
		limits, warnings, err := admin.PrepareGroup(ctx, client, group)
		if err != nil {
			return err
		}
		r.warn(warnings)
		limit := cmp.Or(limits.Deliveries, r.cfg.DeliveryLimit)
		if limit == 0 && r.cfg.Names.DisableTimers {
			return fmt.Errorf("cannot read the delivery limit of group %q, past which the broker drops a job; "+
				"state it as DeliveryLimit (SHAREQ_DELIVERY_LIMIT; Kafka's default is %d), or grant DescribeConfigs on the group", group.Name, usualDeliveryLimit)
		}
		limit, window := cmp.Or(limit, usualDeliveryLimit), cmp.Or(limits.Window, usualWindow)
		r.policy.DeliveryLimit = min(limit, cmp.Or(r.policy.DeliveryLimit, limit))
		r.policy.Window = min(window, cmp.Or(r.policy.Window, window))
	}
	return r.kinds.complete(&r.policy)
}

func (r *Runner) prepareOwnTopic(ctx context.Context, topic topology.Topic, queuePartitions int) error {
	client := r.store.client
	needed := topic.Access[topology.Worker].Required()
	_, err := admin.CheckTopic(ctx, client, topic.Name, needed...)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		if err = admin.CreateTopic(ctx, client, topic.Name, topic.Partitions(queuePartitions), topic.Settings); err == nil {
			r.cfg.Log.Info("created a topic", "topic", topic.Name)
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
		r.cfg.Log.Warn("cannot check a topic's settings; grant DescribeConfigs on it", "topic", topic.Name, "error", err)
		return nil
	}
	warnings, err := admin.CompareTopic(topic.Name, have, topic.Settings)
	r.warn(warnings)
	return err
}

func (r *Runner) warn(warnings []string) {
	for _, warning := range warnings {
		r.cfg.Log.Warn("a Kafka setting puts jobs at risk", "detail", warning)
	}
}
