package worker_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestWorkersWhoseBrokerRefusesOthersPartitionsWarnAndGiveUpTheirOwnWhenFull(t *testing.T) {
	kafkatest.InFakeTime(t, func(t *testing.T, cluster *kafkatest.Cluster) {
		r := newRigOn(t, cluster, 2)
		r.cfg.Concurrency, r.cfg.DisableTimers = 1, true
		var runs journal
		gate := make(chan struct{})
		workers := []*running{r.start(slowMux(&runs, gate)), r.start(slowMux(&runs, gate))}
		subscribers := func() (count, partitions int) {
			groups, _ := r.Admin.DescribeShareGroups(t.Context(), r.cfg.Queue)
			for _, member := range groups[r.cfg.Queue].Members {
				count += len(member.SubscribedTopicNames)
				partitions = max(partitions, len(member.Assignment[r.cfg.Queue]))
			}
			return count, partitions
		}
		kafkatest.Eventually(t, "each worker has one partition", func() bool {
			count, partitions := subscribers()
			return count == 2 && partitions == 1
		})
		// A member has one partition, so a fetch that names two names another's.
		refusal := r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ShareFetch}, Err: kerr.InvalidRequest, TopLevel: true, Count: -1, When: func(req kmsg.Request) bool {
			return slices.ContainsFunc(req.(*kmsg.ShareFetchRequest).Topics, func(topic kmsg.ShareFetchRequestTopic) bool { return len(topic.Partitions) == 2 })
		}})
		for _, w := range workers {
			kafkatest.Eventually(t, "the worker warns", func() bool { return strings.Contains(w.log.String(), "SHAREQ_ASSIGNED_PARTITIONS_ONLY") })
			w.awaitReady()
		}

		ids := r.add("slow", 2, shareq.Key("one partition"))
		kafkatest.Eventually(t, "the full worker gives up its partition", func() bool {
			count, _ := subscribers()
			return count < 2
		})
		refusal.Remove() // both are now the other worker's
		runs.await(t, 2)
		close(gate)
		r.drain()
		runs.want(t, ids, 1)
	}, kfake.NumBrokers(1), kfake.Ports(9001))
}
