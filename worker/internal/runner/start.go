package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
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
	queuePartitions, err := admin.RequireTopic(ctx, client, r.cfg.Names.Queue, kmsg.ACLOperationRead)
	if r.cfg.DeadLetterTopic != "" {
		_, letterErr := admin.RequireTopic(ctx, client, r.cfg.DeadLetterTopic, kmsg.ACLOperationWrite)
		err = errors.Join(err, letterErr)
	}
	if err = errors.Join(err, admin.CheckGroupTypes(ctx, client, r.cfg.Names.ShareGroupNames()...)); err != nil {
		return err
	}
	if err := admin.CheckNames(ctx, client, r.cfg.Names); err != nil {
		return err
	}
	if err := admin.CheckOrder(ctx, client, r.cfg.Names); err != nil {
		return err
	}
	if err := errors.Join(r.prepareOwnTopics(ctx, queuePartitions), r.prepareLetterTopic(ctx)); err != nil {
		return err
	}
	if r.cfg.Names.Ordered {
		if _, err := admin.PrepareOrder(ctx, client, r.cfg.Names); err != nil {
			return err
		}
	}

	for _, group := range r.cfg.Names.JoinedGroups() {
		limits, warnings, err := admin.PrepareGroup(ctx, client, group)
		if err != nil {
			return err
		}
		r.warn(warnings)
		if limits.MayGetAborted && group.Topic == r.cfg.Names.Queue { // only shareq writes to the retry topic
			r.transactions = &transactionFilter{
				client: r.store.client, topic: group.Topic, log: r.cfg.Log, queue: r.queue, budget: r.budget, deliver: r.deliver, wake: newSignal(),
			}
		}
		limit := cmp.Or(limits.Deliveries, r.cfg.DeliveryLimit)
		if limit == 0 && r.cfg.Names.DisableTimers {
			return admin.Remedy(nil, fmt.Sprintf("cannot read the delivery limit of group %q, past which the broker drops a job", group.Name),
				fmt.Sprintf("state it as DeliveryLimit (SHAREQ_DELIVERY_LIMIT; Kafka's default is %d), or grant DescribeConfigs on the group", usualDeliveryLimit))
		}
		limit, window := cmp.Or(limit, usualDeliveryLimit), cmp.Or(limits.Window, usualWindow)
		r.policy.DeliveryLimit = min(limit, cmp.Or(r.policy.DeliveryLimit, limit))
		r.policy.Window = min(window, cmp.Or(r.policy.Window, window))
	}
	return r.kinds.complete(&r.policy)
}

func (r *Runner) warn(warnings []string) {
	for _, warning := range warnings {
		r.cfg.Log.Warn("a Kafka setting puts jobs at risk", "detail", warning)
	}
}
