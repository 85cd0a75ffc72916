package shareqtest

import (
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/wire"
)

// traffic is what the broker's requests show: that a job may have moved, and which
// records are finished, which no request can ask.
type traffic struct {
	mu       sync.Mutex
	changed  chan struct{} // nil while nobody waits
	finished map[groupRecord]bool
}

// groupRecord is a record as one group sees it.
type groupRecord struct {
	group, topicID string
	partition      int32
	offset         int64
}

// observe is a kfake control function that answers no request. The broker serves one
// request at a time, so whoever is woken here sees the effect of this one.
func (t *traffic) observe(request kmsg.Request) (kmsg.Response, error, bool) { //nolint:revive,staticcheck // kfake sets the order
	t.mu.Lock()
	defer t.mu.Unlock()
	switch req := request.(type) {
	case *kmsg.ProduceRequest, *kmsg.OffsetCommitRequest:
		t.announce()
	case *kmsg.ShareFetchRequest:
		for _, topic := range req.Topics {
			for _, partition := range topic.Partitions {
				for _, acks := range partition.AcknowledgementBatches {
					t.noteAcks(groupRecord{*req.GroupID, wire.FormatTopicID(topic.TopicID), partition.Partition, acks.FirstOffset}, acks.LastOffset, acks.AcknowledgeTypes)
				}
			}
		}
	case *kmsg.ShareAcknowledgeRequest:
		for _, topic := range req.Topics {
			for _, partition := range topic.Partitions {
				for _, acks := range partition.AcknowledgementBatches {
					t.noteAcks(groupRecord{*req.GroupID, wire.FormatTopicID(topic.TopicID), partition.Partition, acks.FirstOffset}, acks.LastOffset, acks.AcknowledgeTypes)
				}
			}
		}
	}
	return nil, nil, false
}

// noteAcks takes a range of records, with one type for all or one for each.
func (t *traffic) noteAcks(first groupRecord, last int64, types []int8) {
	for record := first; record.offset <= last && len(types) > 0; record.offset++ {
		ack := share.Ack(types[int(record.offset-first.offset)%len(types)])
		if slices.Contains([]share.Ack{share.Gap, share.Accept, share.Reject}, ack) {
			t.finished[record] = true
			t.announce()
		}
	}
}

func (t *traffic) announce() {
	if t.changed != nil {
		close(t.changed)
		t.changed = nil
	}
}

// nextChange returns a channel that is closed when a record is next written or finished.
func (t *traffic) nextChange() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.changed == nil {
		t.changed = make(chan struct{})
	}
	return t.changed
}

func (t *traffic) isFinished(record groupRecord) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.finished[record]
}
