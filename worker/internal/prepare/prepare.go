// Package prepare checks a cluster before a worker starts on a queue, and makes the topics and groups that the worker owns.
package prepare

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/topology"
)

// Kafka's defaults, for a worker that may not read the settings in force.
const (
	usualDeliveryLimit = 5
	usualWindow        = 2000
)

// Queue is one queue of a worker. The comments of worker.Config apply.
type Queue struct {
	Client   *kgo.Client
	Progress *kgo.Client // for a share group's offsets, which can be slow: a pattern's queues start beside running ones
	Names    topology.Set
	Log      *slog.Logger

	DeadLetterTopic    string
	DisableDeadLetters bool
	DeliveryLimit      int
	KeepStatus         time.Duration // the longest of any task
}

// Topics checks the cluster and the user's topics, and makes sure of the worker's own. It returns the queue's partitions.
func (q Queue) Topics(ctx context.Context) (partitions int, err error) {
	if err := admin.CheckCluster(ctx, q.Client); err != nil {
		return 0, err
	}
	partitions, err = admin.RequireTopic(ctx, q.Client, q.Names.Queue, kmsg.ACLOperationRead)
	if q.DeadLetterTopic != "" {
		_, letterErr := admin.RequireTopic(ctx, q.Client, q.DeadLetterTopic, kmsg.ACLOperationWrite)
		err = errors.Join(err, letterErr)
	}
	if err = errors.Join(err, admin.CheckGroupTypes(ctx, q.Client, q.Names.ShareGroupNames()...)); err != nil {
		return 0, err
	}
	if err := admin.CheckNames(ctx, q.Progress, q.Names); err != nil {
		return 0, err
	}
	if err := admin.CheckOrder(ctx, q.Progress, q.Names); err != nil {
		return 0, err
	}
	return partitions, errors.Join(q.prepareOwnTopics(ctx, partitions), q.prepareLetterTopic(ctx))
}

// Groups fixes where the groups start, and returns the least of their limits. MayGetAborted is that of the queue's own.
func (q Queue) Groups(ctx context.Context) (least admin.Limits, err error) {
	if q.Names.Ordered {
		if _, err := admin.PrepareOrder(ctx, q.Progress, q.Names); err != nil {
			return least, err
		}
	}
	for _, group := range q.Names.JoinedGroups() {
		limits, warnings, err := admin.PrepareGroup(ctx, q.Progress, group)
		if err != nil {
			return least, err
		}
		q.warn(warnings)
		if group.Topic == q.Names.Queue { // only shareq writes to the retry topic
			least.MayGetAborted = limits.MayGetAborted
		}
		limit := cmp.Or(limits.Deliveries, q.DeliveryLimit)
		if limit == 0 && q.Names.DisableTimers {
			const remedy = "state it as DeliveryLimit (SHAREQ_DELIVERY_LIMIT; Kafka's default is %d), or grant DescribeConfigs on the group"
			problem := fmt.Sprintf("cannot read the delivery limit of group %q, past which the broker drops a job", group.Name)
			return least, admin.Remedy(nil, problem, fmt.Sprintf(remedy, usualDeliveryLimit))
		}
		limit, window := cmp.Or(limit, usualDeliveryLimit), cmp.Or(limits.Window, usualWindow)
		least.Deliveries = min(limit, cmp.Or(least.Deliveries, limit))
		least.Window = min(window, cmp.Or(least.Window, window))
	}
	return least, nil
}

func (q Queue) warn(warnings []string) {
	for _, warning := range warnings {
		q.Log.Warn("a Kafka setting puts jobs at risk", "detail", warning)
	}
}
