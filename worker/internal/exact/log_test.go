package exact

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/wire"
)

// topic is one of Kafka's.
type topic struct {
	name, id   string
	partitions []*log

	slowUntil, deniedUntil time.Time
}

// log is a partition.
type log struct {
	topic   *topic
	number  int32
	records []*kgo.Record
	end     int64
}

func (w *world) newTopic(name string, partitions int32) *topic {
	t := &topic{name: name, id: wire.FormatTopicID([16]byte{byte(len(w.topics) + 1)})}
	for number := range partitions {
		t.partitions = append(t.partitions, &log{topic: t, number: number})
	}
	w.topics[name] = t
	return t
}

func (t *topic) ends() kafkalog.Ends {
	ends := kafkalog.Ends{Topic: t.name, TopicID: t.id}
	for _, l := range t.partitions {
		ends.Offsets = append(ends.Offsets, l.end)
	}
	return ends
}

func (t *topic) all() (records []*kgo.Record) {
	for _, l := range t.partitions {
		records = append(records, l.records...)
	}
	return records
}

// append stores a record whose Partition and Timestamp are set.
func (w *world) append(t *topic, record *kgo.Record) wire.Position {
	l := t.partitions[record.Partition]
	record.Topic, record.Offset = t.name, l.end
	l.records, l.end = append(l.records, record), l.end+1
	w.history.noteRecord(w.now, record)
	return wire.Position{Topic: t.name, Partition: l.number, Offset: record.Offset}
}

// from returns the records from an offset on.
func (l *log) from(offset int64) []*kgo.Record {
	i, _ := slices.BinarySearchFunc(l.records, offset, func(r *kgo.Record, offset int64) int { return cmp.Compare(r.Offset, offset) })
	return l.records[i:]
}

// at returns nil if compaction has removed the record.
func (l *log) at(offset int64) *kgo.Record {
	if records := l.from(offset); len(records) > 0 && records[0].Offset == offset {
		return records[0]
	}
	return nil
}

// compact removes the records that another from before a time has replaced. Tombstones outlast any scenario.
func (l *log) compact(before time.Time) {
	last := map[string]int64{}
	for _, r := range l.records {
		if !r.Timestamp.Before(before) {
			break
		}
		last[string(r.Key)] = r.Offset
	}
	l.records = slices.DeleteFunc(slices.Clone(l.records), func(r *kgo.Record) bool { return r.Offset < last[string(r.Key)] })
}
