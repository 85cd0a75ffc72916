package wire

import "github.com/twmb/franz-go/pkg/kgo"

var usualPartitioner = kgo.StickyKeyPartitioner(nil).ForTopic("") // which has no state for records with a key

// UsualPartition returns where Kafka's and kgo's default partitioners put a record that has a key.
func UsualPartition(record *kgo.Record, partitions int) int32 {
	return int32(usualPartitioner.Partition(record, partitions))
}
