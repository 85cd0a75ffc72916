package kafkalog_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wire"
)

func TestMain(m *testing.M) {
	kafkatest.TuneTests()
	goleak.VerifyTestMain(m)
}

// fill writes records whose keys count from 0, with values that do not compress.
func fill(t *testing.T, c *kafkatest.Cluster, topic string, partition int32, count, size int) {
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Partition: partition, Key: []byte(strconv.Itoa(i)), Value: make([]byte, size)}
		rand.Read(records[i].Value)
	}
	kafkatest.Must(t, c.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(t.Context(), records...).FirstErr())
}

func checkKeys(t *testing.T, records iter.Seq2[*kgo.Record, error], want ...string) {
	t.Helper()
	var got []string
	for record, err := range records {
		kafkatest.Must(t, err)
		got = append(got, string(record.Key))
	}
	if !slices.Equal(got, want) {
		t.Errorf("read %q, want %q", got, want)
	}
}

func TestTopicReadsWhatWasThereAtTheCall(t *testing.T) {
	c := kafkatest.Start(t)
	topic := c.Topic(3)
	checkKeys(t, kafkalog.Topic(t.Context(), c.Client, topic))
	fill(t, c, topic, 0, 4, 600<<10) // several fetches
	fill(t, c, topic, 2, 2, 1)
	var got []string
	for record, err := range kafkalog.Topic(t.Context(), c.Client, topic) {
		kafkatest.Must(t, err)
		got = append(got, fmt.Sprint(record.Partition, "/", record.Offset))
		fill(t, c, topic, 2, 1, 1)
	}
	if want := []string{"0/0", "0/1", "0/2", "0/3", "2/0", "2/1"}; !slices.Equal(got, want) {
		t.Errorf("read %q, want %q", got, want)
	}
	for _, err := range kafkalog.Topic(t.Context(), c.Client, topic) {
		kafkatest.Must(t, err)
		break // the runtime panics if the sequence goes on
	}
}

func TestReadingWithinABatchAndPastRetention(t *testing.T) {
	c := kafkatest.Start(t)
	topic := c.Topic(1)
	fill(t, c, topic, 0, 6, 1)
	checkKeys(t, kafkalog.Read(t.Context(), c.Client, topic, kafkalog.Span{Start: 1, End: 3}), "1", "2")

	var upTo kadm.Offsets
	upTo.AddOffset(topic, 0, 4, -1)
	_, err := c.Admin.DeleteRecords(t.Context(), upTo)
	kafkatest.Must(t, err)
	checkKeys(t, kafkalog.Topic(t.Context(), c.Client, topic), "4", "5")
	for offset, exists := range map[int64]bool{3: false, 4: true, 5: true, 6: false, 99: false} {
		record, err := kafkalog.At(t.Context(), c.Client, wire.Position{Topic: topic, Offset: offset})
		if exists && (err != nil || string(record.Key) != fmt.Sprint(offset)) || !exists && !errors.Is(err, kafkalog.ErrGone) {
			t.Errorf("offset %d: got %v, %v", offset, record, err)
		}
	}
}

func TestTransactionMarkersAreNotRecords(t *testing.T) {
	c := kafkatest.Start(t)
	topic := c.Topic(1)
	client := c.NewClient(kgo.TransactionalID(kafkatest.Name()))
	for _, key := range []string{"a", "b"} {
		kafkatest.Must(t, client.BeginTransaction())
		kafkatest.Must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Key: []byte(key)}).FirstErr())
		kafkatest.Must(t, client.EndTransaction(t.Context(), kgo.TryCommit))
	}
	checkKeys(t, kafkalog.Topic(t.Context(), c.Client, topic), "a", "b")
	if _, err := kafkalog.At(t.Context(), c.Client, wire.Position{Topic: topic, Offset: 1}); !errors.Is(err, kafkalog.ErrGone) {
		t.Errorf("a marker's offset gave %v", err)
	}
}

func TestFetchFollowsAMovedLeader(t *testing.T) {
	c := kafkatest.StartFake(t)
	topic := c.Topic(1)
	fill(t, c, topic, 0, 1, 1)
	for node := range int32(3) {
		kafkatest.Must(t, c.Fake.MoveTopicPartition(topic, 0, node))
		checkKeys(t, kafkalog.Read(t.Context(), c.Client, topic, kafkalog.Span{End: 1}), "0")
	}
}

func TestAnErrorEndsTheSequence(t *testing.T) {
	c := kafkatest.Start(t)
	topic := c.Topic(1)
	fill(t, c, topic, 0, 1, 1)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for want, records := range map[error]iter.Seq2[*kgo.Record, error]{
		kerr.UnknownTopicOrPartition: kafkalog.Topic(t.Context(), c.Client, kafkatest.Name()),
		kerr.OffsetOutOfRange:        kafkalog.Read(t.Context(), c.Client, topic, kafkalog.Span{Start: 5, End: 9}),
		context.Canceled:             kafkalog.Read(cancelled, c.NewClient(), topic, kafkalog.Span{End: 1}),
	} {
		var errs []error
		for _, err := range records {
			errs = append(errs, err)
		}
		if len(errs) != 1 || !errors.Is(errs[0], want) {
			t.Errorf("got %v, want %v", errs, want)
		}
	}
}

type countingDecompressor struct {
	kgo.Decompressor
	calls int
}

func (d *countingDecompressor) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	d.calls++
	return d.Decompressor.Decompress(src, codec)
}

func TestReadDecodesOneBatchAtATime(t *testing.T) {
	c := kafkatest.Start(t)
	topic := c.Topic(1)
	const n = 10
	producer := c.NewClient(kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	for range n { // all fit in one response
		kafkatest.Must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: make([]byte, 900_000)}).FirstErr())
	}
	decompressor := &countingDecompressor{Decompressor: kgo.DefaultDecompressor()}
	read := 0
	for _, err := range kafkalog.Topic(t.Context(), c.NewClient(kgo.WithDecompressor(decompressor)), topic) {
		kafkatest.Must(t, err)
		read++
		if decompressor.calls != read {
			t.Fatalf("%d batches were decoded for %d records", decompressor.calls, read)
		}
	}
	if read != n {
		t.Errorf("read %d records, want %d", read, n)
	}
}

func TestAFormerLeaderDoesNotDecideThatARecordIsGone(t *testing.T) {
	kafkatest.WithEachFormerLeader(t, func(t *testing.T, c *kafkatest.Cluster, informed bool) {
		topic := c.Topic(1) // whose leader the client now remembers
		c.FreezeLeader(topic, informed).Replace()
		fill(t, c, topic, 0, 1, 1)
		_, err := kafkalog.At(t.Context(), c.Client, wire.Position{Topic: topic})
		kafkatest.Must(t, err)
	})
}

func TestOffsetsAreListedThoughTheClientRemembersAnOldEpoch(t *testing.T) {
	t.Parallel()
	c := kafkatest.StartFake(t)
	topic, client := c.Topic(1), c.NewClient(kgo.MetadataMinAge(time.Minute))
	for want := range int64(2) {
		end, err := kafkalog.End(t.Context(), client, topic, 0)
		if err != nil || end != want {
			t.Fatalf("the end is %d, %v; want %d", end, err, want)
		}
		kafkatest.Must(t, c.Fake.MoveTopicPartition(topic, 0, c.Fake.LeaderFor(topic, 0)))
		fill(t, c, topic, 0, 1, 1)
	}
}
