package inspect

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/wire"
)

// census knows where the group's letters stand, and which of the broker's repeat a
// worker's. It is kept between calls, so that watching a queue reads each letter once.
type census struct {
	mu       sync.Mutex
	basis    string // the topics and their starts; when those change, the census starts over
	read     map[topicPartition]int64
	byWorker map[string]offsetSet
	byBroker map[topicPartition][]pointer
	rejected map[topicPartition][]int64 // the records that workers' letters are about, sorted
}

type topicPartition struct {
	topic     string
	partition int32
}

// pointer is a broker's letter in few bytes.
type pointer struct {
	offset         int64
	aboutOffset    int64
	aboutPartition int32
	aboutRetry     bool
}

// tally is a census's answer for one dead-letter topic.
type tally struct {
	pending int64
	twins   offsetSet // the broker's letters for jobs that have a worker's letter too
}

func (in *Inspector) takeCensus(ctx context.Context, boxes []*mailbox) (map[string]tally, error) {
	c := &in.census
	c.mu.Lock()
	defer c.mu.Unlock()
	if basis := describeStarts(boxes); basis != c.basis {
		c.basis, c.read, c.byWorker = basis, map[topicPartition]int64{}, map[string]offsetSet{}
		c.byBroker, c.rejected = map[topicPartition][]pointer{}, map[topicPartition][]int64{}
	}
	for _, box := range boxes {
		if c.byWorker[box.topic] == nil {
			c.byWorker[box.topic] = offsetSet{}
		}
		for _, span := range box.spans {
			at := topicPartition{box.topic, span.Partition}
			span.Start = max(span.Start, c.read[at])
			for record, err := range kafkalog.Read(ctx, in.client, box.topic, span) {
				if err != nil {
					return nil, err
				}
				c.add(in, record)
				c.read[at] = record.Offset + 1
			}
		}
	}
	for _, offsets := range c.rejected {
		slices.Sort(offsets)
	}
	tallies := map[string]tally{}
	for _, box := range boxes {
		tallies[box.topic] = c.tally(in, box)
	}
	return tallies, nil
}

func describeStarts(boxes []*mailbox) (basis string) {
	for _, box := range boxes {
		basis += box.topic + " " + box.ledger.topicID
		for _, span := range box.spans {
			basis += fmt.Sprintf(" %d ", span.Start)
		}
	}
	return basis
}

func (c *census) add(in *Inspector, record *kgo.Record) {
	if letter, err := wire.ParseLetter(record); err == nil {
		if letter.Queue == in.names.Queue && letter.Group == in.names.Group {
			c.byWorker[record.Topic].add(record.Partition, record.Offset)
			about := topicPartition{letter.Rejected.Topic, letter.Rejected.Partition}
			c.rejected[about] = append(c.rejected[about], letter.Rejected.Offset)
		}
	} else if b, ok := parseBrokerLetter(record); ok && in.ownsBrokerLetter(b) {
		at := topicPartition{record.Topic, record.Partition}
		c.byBroker[at] = append(c.byBroker[at], pointer{record.Offset, b.about.Offset, b.about.Partition, b.about.Topic == in.names.Retry})
	}
}

func (c *census) tally(in *Inspector, box *mailbox) tally {
	twins, alone := offsetSet{}, offsetSet{}
	for _, span := range box.spans {
		for _, p := range c.byBroker[topicPartition{box.topic, span.Partition}] {
			about := topicPartition{in.names.Queue, p.aboutPartition}
			if p.aboutRetry {
				about.topic = in.names.Retry
			}
			if _, found := slices.BinarySearch(c.rejected[about], p.aboutOffset); found {
				twins.add(span.Partition, p.offset)
			} else {
				alone.add(span.Partition, p.offset)
			}
		}
	}
	replayed, purged := box.ledger.replayed, box.ledger.purged
	return tally{twins: twins, pending: c.byWorker[box.topic].countWithout(replayed, purged) + alone.countWithout(replayed, purged)}
}
