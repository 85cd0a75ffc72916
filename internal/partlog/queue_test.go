package partlog

import (
	"slices"
	"testing"
)

func TestABurstIsSpreadAndAFloodFillsOnePartitionAtATime(t *testing.T) {
	const partitions, size = 4, 1 << 10
	var q queues
	q.small.limit = writerBytes
	q.setPartitions(partitions)
	var chosen []int32
	for range 3 * BatchBytes / size {
		q.add(&pending{Write: Write{Partition: AnyPartition, Size: size - recordOverhead}})
		p, to := q.next()
		q.sent(p, to)
		chosen = append(chosen, to.partition)
	}
	if want := []int32{0, 1, 2, 3, 0, 1, 2}; !slices.Equal(chosen[:len(want)], want) {
		t.Errorf("the first records went to %v", chosen[:len(want)])
	}
	if turns := slices.Compact(chosen[floodBytes/size:]); !slices.Equal(turns, []int32{3, 0, 1}) {
		t.Errorf("the flood went to %v", turns)
	}
}
