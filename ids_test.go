package shareq_test

import (
	"slices"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wire"
)

func TestSingleJobsOfOneMomentShareAPartitionAndAllPartitionsTakeTurns(t *testing.T) {
	kafkatest.InFakeTime(t, func(t *testing.T, c *kafkatest.Cluster) {
		const partitions, warmUp, moments, jobsAtOnce = 6, 150, 12, 5
		queue := queueOn(t, c.Client, c.Topic(partitions))
		var ids []string
		for range warmUp + moments {
			time.Sleep(time.Second)
			for range jobsAtOnce {
				id, err := rawTask.Enqueue(t.Context(), queue, nil)
				kafkatest.Must(t, err)
				ids = append(ids, id)
			}
		}
		follower, err := queue.Send(t.Context(), rawTask.Spec(nil, shareq.Key(ids[len(ids)-1])))
		kafkatest.Must(t, err)

		partitionOf := map[string]int32{}
		for _, record := range c.Records(queue.Name()) {
			job, _ := wire.ParseJob(record)
			if partitionOf[job.ID] = record.Partition; job.MayShareID() {
				t.Errorf("the id %q does not look random", job.ID)
			}
		}
		checkEqual(t, len(ids)+1, len(partitionOf))
		checkEqual(t, partitionOf[ids[len(ids)-1]], partitionOf[follower[0]])
		jobsIn := make([]int, partitions)
		for moment := range slices.Chunk(ids[warmUp*jobsAtOnce:], jobsAtOnce) {
			for _, id := range moment {
				checkEqual(t, partitionOf[moment[0]], partitionOf[id])
				jobsIn[partitionOf[id]]++
			}
		}
		checkEqual(t, slices.Repeat([]int{moments * jobsAtOnce / partitions}, partitions), jobsIn)
	})
}
