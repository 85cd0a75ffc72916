package share

import (
	"testing"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestHeartbeatsFollowAMovedCoordinator(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.StartFake(t)
	r := startReader(t, cluster, 1, 1)
	r.take(1)
	for first := cluster.Fake.CoordinatorFor(r.topic); cluster.Fake.CoordinatorFor(r.topic) == first; {
		cluster.Fake.RehashCoordinators()
	}
	_, err := cluster.Admin.UpdatePartitions(t.Context(), 2, r.topic)
	kafkatest.Must(t, err)
	kafkatest.Eventually(t, "the new partition is assigned", func() bool { return len(*r.assignment.Load()) == 2 })
}
