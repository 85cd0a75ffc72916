package worker_test

import (
	"crypto/rand"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/tail"
)

// The tests of packages tail, kafkalog and partlog have the same fault on the embedded broker.
func TestAPauseIsHeardThoughTheFormerLeaderHasStoppedReplicating(t *testing.T) {
	t.Parallel()
	if strings.Count(os.Getenv("SHAREQ_TEST_BROKERS"), ",") < 2 {
		t.Skip("needs three real brokers: set SHAREQ_TEST_BROKERS=$(scripts/kafka up 3)")
	}
	r := newRig(t, 1)
	in := r.readyInspector()
	var runs journal
	w := r.start(stepMux(runs.succeed))
	w.awaitReady()
	awaitHeard(t, in)

	former := r.electAnotherLeader(r.names().Control, control.Orders)
	r.stopReplicating(former, r.names().Control, control.Orders)
	kafkatest.Must(t, r.inspector().Pause(t.Context(), everyJob))
	// By then a worker has either read the pause, or stopped because it cannot read.
	time.Sleep(tail.StaleAfter)
	ids := r.add("wait", 20)
	time.Sleep(tail.StaleAfter)
	started := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return len(runs.of(id)) == 0 })
	if len(started) > 0 {
		t.Fatalf("%d of %d jobs ran in a paused queue, and the worker's readiness is %q", len(started), len(ids), askProbe(w.Readiness()))
	}
	mustContain(t, w.log.String(), "the queue is paused")

	kafkatest.Must(t, in.Resume(t.Context(), everyJob))
	r.drain()
	runs.want(t, ids, 1)
}

func (r *rig) describePartition(topic string, partition int32) kadm.PartitionDetail {
	r.t.Helper()
	topics, err := r.Admin.ListTopics(r.t.Context(), topic)
	kafkatest.Must(r.t, err)
	return topics[topic].Partitions[partition]
}

// electAnotherLeader returns the former leader, which stays a replica.
func (r *rig) electAnotherLeader(topic string, partition int32) (former int32) {
	r.t.Helper()
	before := r.describePartition(topic, partition)
	others := slices.DeleteFunc(before.Replicas, func(broker int32) bool { return broker == before.Leader })
	var order kadm.AlterPartitionAssignmentsReq
	order.Assign(topic, partition, append(others, before.Leader))
	_, err := r.Admin.AlterPartitionAssignments(r.t.Context(), order)
	kafkatest.Must(r.t, err)
	kafkatest.Eventually(r.t, "the preferred replica leads", func() bool {
		_, err := r.Admin.ElectLeaders(r.t.Context(), kadm.ElectPreferredReplica, kadm.TopicsSet{topic: {partition: {}}})
		return err == nil && r.describePartition(topic, partition).Leader == others[0]
	})
	return before.Leader
}

// stopReplicating gives one broker segments that are too small for the partition's next
// record. That broker then gives up replicating the partition, and goes on answering fetches.
func (r *rig) stopReplicating(broker int32, topic string, partition int32) {
	r.t.Helper()
	ctx := r.t.Context()
	_, err := r.Admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{{Name: "log.segment.bytes", Value: new("1048576")}}, broker)
	kafkatest.Must(r.t, err)
	defer func() {
		_, err := r.Admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{{Op: kadm.DeleteConfig, Name: "log.segment.bytes"}}, broker)
		kafkatest.Must(r.t, err)
	}()
	settings := []kadm.AlterConfig{{Op: kadm.DeleteConfig, Name: "segment.bytes"}, {Name: "max.message.bytes", Value: new("4194304")}}
	_, err = r.Admin.AlterTopicConfigs(ctx, settings, topic)
	kafkatest.Must(r.t, err)

	client := r.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchMaxBytes(4<<20))
	large := make([]byte, 1100<<10)
	rand.Read(large)
	kafkatest.Eventually(r.t, "the broker is out of sync", func() bool {
		if !slices.Contains(r.describePartition(topic, partition).ISR, broker) {
			return true
		}
		// This is refused until the leader has the new settings, and then waits for the replica to be dropped.
		client.ProduceSync(ctx, &kgo.Record{Topic: topic, Partition: partition, Key: []byte("filler"), Value: large})
		return false
	})
}
