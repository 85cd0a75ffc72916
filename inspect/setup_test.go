package inspect

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/topology"
)

func TestSetupMakesRoomForTheLargestJob(t *testing.T) {
	kafkatest.Run(t, func(t *testing.T, kafka *kafkatest.Cluster) {
		const size = 3 << 20
		r := newRig(t, kafka, Config{})
		_, err := r.Setup(t.Context(), SetupOptions{Partitions: 1, MaxJobBytes: size})
		must(t, err)
		queue, err := shareq.NewQueue(kafka.NewClient(kgo.ProducerBatchMaxBytes(2*size)), r.queue.Names.Queue)
		must(t, err)
		value := make([]byte, size)
		_, _ = rand.Read(value)
		_, err = rawTask.Enqueue(t.Context(), queue, value)
		must(t, err)
		timers, err := admin.TopicSettings(t.Context(), kafka.Client, r.queue.Names.Timers)
		if limit := timers.Int("max.message.bytes"); err != nil || limit <= size || limit > 2*size {
			t.Errorf("the timers have a limit of %d: %v", limit, err)
		}

		complains := func() bool {
			findings, err := r.Diagnose(t.Context())
			must(t, err)
			return slices.ContainsFunc(findings, func(f Finding) bool { return strings.Contains(f.Detail, "max.message.bytes") })
		}
		if complains() {
			t.Error("the doctor wants more room than the queue's jobs need")
		}
		steps, err := r.Setup(t.Context(), SetupOptions{MaxJobBytes: 2 * size})
		if err != nil || steps[0].Changed || len(steps[0].Warnings) != 1 {
			t.Errorf("for a larger job, the first step is %+v: %v", steps[0], err)
		}
		must(t, admin.SetTopicSetting(t.Context(), kafka.Client, r.queue.Names.Queue, "max.message.bytes", "9000000"))
		kafkatest.Eventually(t, "the doctor sees that the queue has outgrown the others", complains)
	})
}

func TestSetupRaisesTheDeliveryLimitOnlyWhereDeliveriesAreNoAttempts(t *testing.T) {
	kafkatest.Run(t, func(t *testing.T, kafka *kafkatest.Cluster) {
		limitOf := func(group string) int {
			settings, err := admin.GroupSettings(t.Context(), kafka.Client, group)
			must(t, err)
			return settings.Int(topology.DeliveryLimit)
		}
		usual := limitOf(kafkatest.Name())
		if usual == 0 {
			t.Skip("before Kafka 4.3 a group has no such setting")
		}
		chosen, without, with := newRig(t, kafka, Config{}), newRig(t, kafka, Config{DisableTimers: true}).setUp(1), newRig(t, kafka, Config{})
		kafka.SetGroup(chosen.queue.Names.Group, topology.DeliveryLimit+"=6")
		kafkatest.Eventually(t, "the choice is stored", func() bool { return limitOf(chosen.queue.Names.Group) == 6 })
		chosen.setUp(1)
		names := with.setUp(1).queue.Names
		kafkatest.Eventually(t, "both groups have the most", func() bool { return limitOf(names.Group) == 10 && limitOf(names.Retry) == 10 })
		if a, b := limitOf(chosen.queue.Names.Group), limitOf(without.queue.Names.Group); a != 6 || b != usual {
			t.Errorf("a chosen limit is now %d, and one without timers %d", a, b)
		}
	})
}
