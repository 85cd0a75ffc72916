package stress

import (
	"time"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

// spawnGroup starts workers, and waits until the broker has spread the partitions over them.
func (q *queue) spawnGroup(workers int, settings ...string) []*process {
	q.b.Helper()
	group := make([]*process, workers)
	for i := range group {
		group[i] = q.spawn(settings...)
	}
	for _, p := range group {
		q.awaitReady(p)
	}
	q.await("the group is balanced", func() bool {
		time.Sleep(10 * pollInterval)
		return q.isBalanced(group)
	})
	return group
}

func (q *queue) awaitReady(p *process) {
	q.b.Helper()
	q.await(p.clientID+" is ready", func() bool { return p.count(ready) > 0 })
}

// isBalanced reports whether each worker has a partition and, where there are
// enough, whether each partition has one worker.
func (q *queue) isBalanced(group []*process) bool {
	assigned := q.assignments()
	total := 0
	for _, p := range group {
		if len(assigned[p.clientID]) == 0 {
			return false
		}
		total += len(assigned[p.clientID])
	}
	return total == int(q.partitions) || len(group) > int(q.partitions)
}

// assignments returns the partitions of the group's members, by client id.
func (q *queue) assignments() map[string][]int32 {
	q.b.Helper()
	groups, err := q.Admin.DescribeShareGroups(q.b.Context(), q.name)
	kafkatest.Must(q.b, err)
	assigned := map[string][]int32{}
	for _, member := range groups[q.name].Members {
		for partition := range member.Assignment[q.name] {
			assigned[member.ClientID] = append(assigned[member.ClientID], partition)
		}
	}
	return assigned
}
