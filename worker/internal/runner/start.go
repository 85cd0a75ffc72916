package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wire"
)

// Kafka's defaults, for a worker that may not read the settings in force.
const (
	usualDeliveryLimit = 5
	usualWindow        = 2000
)

// prepare checks the cluster, makes what the worker owns, and learns the limits.
func (r *Runner) prepare(ctx context.Context) error {
	client := r.control
	if err := admin.CheckCluster(ctx, client); err != nil {
		return err
	}
	partitions, err := admin.RequireTopic(ctx, client, r.cfg.Names.Queue, kmsg.ACLOperationRead)
	if r.cfg.DeadLetterTopic != "" {
		_, letterErr := admin.RequireTopic(ctx, client, r.cfg.DeadLetterTopic, kmsg.ACLOperationWrite)
		err = errors.Join(err, letterErr)
	}
	if err = errors.Join(err, admin.CheckGroupTypes(ctx, client, r.cfg.Names.ShareGroupNames()...)); err != nil {
		return err
	}
	if inUse, clash := admin.CheckNames(ctx, client, r.cfg.Names); inUse {
		r.cfg.Log.Error("two queues share their retry and timers topics", "error", clash)
	} else if clash != nil {
		return clash
	}

	if err := admin.CheckOrder(ctx, client, r.cfg.Names); err != nil {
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

	if r.policy.Timers {
		if err := r.prepareStatuses(ctx, partitions); err != nil {
			return err
		}
		if err := r.prepareRules(ctx, partitions); err != nil {
			return err
		}
		r.prepareControl(ctx)
	}

	for _, group := range r.cfg.Names.JoinedGroups() {
		limits, warnings, err := admin.PrepareGroup(ctx, client, group)
		if err != nil {
			return err
		}
		r.warn(warnings)
		limit := cmp.Or(limits.Deliveries, r.cfg.DeliveryLimit)
		if limit == 0 && r.cfg.Names.DisableTimers {
			return admin.Remedy(nil, fmt.Sprintf("cannot read the delivery limit of group %q, past which the broker drops a job", group.Name),
				fmt.Sprintf("state it as DeliveryLimit (SHAREQ_DELIVERY_LIMIT; Kafka's default is %d), or grant DescribeConfigs on the group", usualDeliveryLimit))
		}
		limit, window := cmp.Or(limit, usualDeliveryLimit), cmp.Or(limits.Window, usualWindow)
		r.policy.DeliveryLimit = min(limit, cmp.Or(r.policy.DeliveryLimit, limit))
		r.policy.Window = min(window, cmp.Or(r.policy.Window, window))
	}
	// This comes last, when a topic that was created just before the start has reached every broker.
	if err := r.findLetterTopic(ctx); err != nil {
		return err
	}
	return r.kinds.complete(&r.policy)
}

// findLetterTopic settles whether letters are kept: in the topic that was named, or else in the default one if it can.
func (r *Runner) findLetterTopic(ctx context.Context) error {
	r.keepsLetters = r.cfg.DeadLetterTopic != ""
	if r.keepsLetters || r.cfg.DisableDeadLetters {
		return nil
	}
	client, topic := r.control, r.cfg.Names.DeadLetters
	switch _, err := admin.CheckTopic(ctx, client, topic, kmsg.ACLOperationWrite); {
	case err == nil:
		r.keepsLetters = true
		r.cfg.Log.Info("jobs that fail for good go to the default dead-letter topic", "topic", topic)
	case !errors.Is(err, shareq.ErrMissingTopic) && !errors.Is(err, shareq.ErrMissingACL) && !errors.Is(err, kerr.InvalidTopicException):
		return err
	case r.cfg.HandleDeadLetter == nil:
		r.cfg.Log.Warn("there is no dead-letter topic, so a job that fails for good is only logged; "+
			"run `shareq setup`, set DeadLetterTopic (SHAREQ_DEAD_LETTER_TOPIC), or say that this is meant with DisableDeadLetters (SHAREQ_DISABLE_DEAD_LETTERS=true)", "error", err)
	}
	return nil
}

func (r *Runner) prepareOwnTopic(ctx context.Context, topic topology.Topic, queuePartitions int) error {
	client := r.control
	needed := topic.Access[topology.Worker].Required()
	_, err := admin.CheckTopic(ctx, client, topic.Name, needed...)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		var created admin.Created
		if created, err = admin.CreateTopicAsAllowed(ctx, client, topic.Name, topic.Partitions(queuePartitions), topic.Settings); err == nil {
			r.cfg.Log.Info("created a topic", "topic", topic.Name)
			r.warn(created.Warnings)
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

// prepareControl goes on without the topic, so that the first release's topics and ACLs will do.
func (r *Runner) prepareControl(ctx context.Context) {
	if wire.CheckTopicName(r.cfg.Names.Control) != nil {
		return
	}
	if err := r.prepareOwnTopic(ctx, r.cfg.Names.ControlTopic(), 0); err != nil && !admin.Denied(err) && ctx.Err() == nil {
		r.cfg.Log.Warn("the topic of cancellations and pauses is not as it should be", "error", err)
	}
}

func (r *Runner) warn(warnings []string) {
	for _, warning := range warnings {
		r.cfg.Log.Warn("a Kafka setting puts jobs at risk", "detail", warning)
	}
}
