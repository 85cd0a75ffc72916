package worker_test

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

// produceStamped writes a job with any number for its timestamp, which kgo's producer cannot.
func (r *rig) produceStamped(id string, timestamp int64) {
	r.t.Helper()
	record := kmsg.Record{Value: []byte("{}"), Headers: []kmsg.Header{{Key: "shareq-kind", Value: []byte("step")}, {Key: "shareq-id", Value: []byte(id)}}}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	batch := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, FirstTimestamp: timestamp, MaxTimestamp: timestamp,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: 1, Records: record.AppendTo(nil),
	}
	const lengthAt, checksumAt = 8, 17
	data := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(data[lengthAt:], uint32(len(data[lengthAt+4:])))
	binary.BigEndian.PutUint32(data[checksumAt:], crc32.Checksum(data[checksumAt+4:], crc32.MakeTable(crc32.Castagnoli)))

	topics, err := r.Admin.ListTopics(r.t.Context(), r.cfg.Queue)
	kafkatest.Must(r.t, err)
	topic := topics[r.cfg.Queue]
	req := kmsg.NewPtrProduceRequest()
	req.Acks, req.TimeoutMillis = -1, 10_000
	req.Topics = []kmsg.ProduceRequestTopic{{Topic: topic.Topic, TopicID: topic.ID, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: data}}}}
	leader := r.NewClient().Broker(int(topic.Partitions[0].Leader))
	kafkatest.Eventually(r.t, "the topic takes any timestamp", func() bool { // its log learns of a setting after the metadata does
		resp, sendErr := req.RequestWith(r.t.Context(), leader)
		kafkatest.Must(r.t, sendErr)
		err = kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
		return !errors.Is(err, kerr.InvalidTimestamp)
	})
	kafkatest.Must(r.t, err)
}

func TestAJobWhoseTimestampIsInMicrosecondsIsRetriedAsUsual(t *testing.T) {
	t.Parallel()
	for name, ordered := range map[string]bool{"in no order": false, "ordered": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1)
			r.ordered, r.cfg.Retry.MaxAttempts = ordered, 4
			r.setTopic(r.cfg.Queue, "message.timestamp.after.max.ms", "9223372036854775807") // the default until Kafka 4.0
			in := r.inspector()
			enqueuedAt := time.Now().Truncate(time.Millisecond)
			r.produceStamped("micro", enqueuedAt.UnixMicro())
			if queued := awaitState(t, in, "micro", inspect.JobQueued); !queued.EnqueuedAt.Equal(enqueuedAt) {
				t.Errorf("it is shown as enqueued at %v", queued.EnqueuedAt)
			}

			var runs journal
			r.start(trackedMux(func(_ context.Context, job stepJob) error {
				runs.note(job)
				return errors.New("no luck")
			}))
			r.drain()
			runs.want(t, []string{"micro"}, 1, 2, 3, 4)
			if l := r.onlyLetter(shareq.ReasonExhausted); !l.EnqueuedAt.Equal(enqueuedAt) {
				t.Errorf("its letter says that it was enqueued at %v", l.EnqueuedAt)
			}
			awaitState(t, in, "micro", inspect.JobDead)
		})
	}
}
