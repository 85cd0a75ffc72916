package letters

import (
	"context"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/jobview"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/observe"
	"github.com/shareq-go/shareq/internal/wire"
)

// census knows where the group's letters stand, and which of the broker's repeat a
// worker's. It is kept between calls, so that watching a queue reads each letter once.
type census struct {
	turn *semaphore.Weighted

	basis    string // the topics and their starts; when those change, the census starts over
	read     map[topicPartition]int64
	byWorker map[string]offsetSet
	byBroker map[topicPartition][]pointer
	rejected map[topicPartition][]int64         // the records that workers' letters are about
	letters  map[topicPartition][]countedLetter // by offset
	causes   causeTable
}

// countedLetter is enough of a letter to sort it, and to rule most out of a search.
type countedLetter struct {
	offset   int64
	failedAt int64 // Unix microseconds
	id       uint32
	cause    uint16
	byBroker bool // its id is not known
}

var idSeed = maphash.MakeSeed()

func hashID(id string) uint32 { return uint32(maphash.String(idSeed, id)) }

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

	// These share memory with the census, which only appends to it.
	letters map[int32][]countedLetter
	causes  []jobview.Cause
}

func (c *census) take(ctx context.Context, q *observe.Queue, boxes []*mailbox) (map[string]tally, error) {
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.turn.Release(1)
	if basis := describeStarts(boxes); basis != c.basis {
		c.basis, c.read, c.byWorker = basis, map[topicPartition]int64{}, map[string]offsetSet{}
		c.byBroker, c.rejected = map[topicPartition][]pointer{}, map[topicPartition][]int64{}
		c.letters, c.causes = map[topicPartition][]countedLetter{}, newCauseTable()
	}
	for _, box := range boxes {
		if c.byWorker[box.topic] == nil {
			c.byWorker[box.topic] = offsetSet{}
		}
		for _, span := range box.spans {
			at := topicPartition{box.topic, span.Partition}
			span.Start = max(span.Start, c.read[at])
			for record, err := range kafkalog.Read(ctx, q.Client, box.topic, span) {
				if err != nil {
					return nil, err
				}
				c.add(q, record)
				c.read[at] = record.Offset + 1
			}
		}
	}
	if len(c.byBroker) > 0 {
		for _, offsets := range c.rejected {
			slices.Sort(offsets)
		}
	}
	tallies := map[string]tally{}
	for _, box := range boxes {
		tallies[box.topic] = c.tally(q, box)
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

func (c *census) add(q *observe.Queue, record *kgo.Record) {
	at := topicPartition{record.Topic, record.Partition}
	if letter, err := wire.ParseLetter(record); err == nil {
		if letter.Queue == q.Names.Queue && letter.Group == q.Names.Group {
			c.byWorker[record.Topic].add(record.Partition, record.Offset)
			about := topicPartition{letter.Rejected.Topic, letter.Rejected.Partition}
			c.rejected[about] = append(c.rejected[about], letter.Rejected.Offset)
			cause := c.causes.number(jobview.CauseOf(letter.Kind, shareq.Reason(letter.Reason), letter.Seal().HideText(letter.Error)))
			c.letters[at] = append(c.letters[at], countedLetter{offset: record.Offset, failedAt: letter.FailedAt.UnixMicro(), id: hashID(letter.ID), cause: cause})
		}
	} else if b, ok := parseBrokerLetter(record); ok && b.isOf(q.Names) {
		c.letters[at] = append(c.letters[at], countedLetter{offset: record.Offset, failedAt: record.Timestamp.UnixMicro(), byBroker: true})
		c.byBroker[at] = append(c.byBroker[at], pointer{record.Offset, b.about.Offset, b.about.Partition, b.about.Topic == q.Names.Retry})
	}
}

func (c *census) tally(q *observe.Queue, box *mailbox) tally {
	twins, alone, letters := offsetSet{}, offsetSet{}, map[int32][]countedLetter{}
	for _, span := range box.spans {
		letters[span.Partition] = c.letters[topicPartition{box.topic, span.Partition}]
		for _, p := range c.byBroker[topicPartition{box.topic, span.Partition}] {
			about := topicPartition{q.Names.Queue, p.aboutPartition}
			if p.aboutRetry {
				about.topic = q.Names.Retry
			}
			if _, found := slices.BinarySearch(c.rejected[about], p.aboutOffset); found {
				twins.add(span.Partition, p.offset)
			} else {
				alone.add(span.Partition, p.offset)
			}
		}
	}
	replayed, purged := box.ledger.replayed, box.ledger.purged
	pending := c.byWorker[box.topic].countWithout(replayed, purged) + alone.countWithout(replayed, purged)
	return tally{pending: pending, twins: twins, letters: letters, causes: c.causes.list}
}
