package tail_test

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/tail"
)

func streamOf(t *testing.T, kafka *kafkatest.Cluster, topic string, from int64) *tail.Stream {
	t.Helper()
	id, _, err := kafkalog.Describe(t.Context(), kafka.Client, topic)
	kafkatest.Must(t, err)
	stream, err := tail.NewStream(kafka.Connection(), topic, id, map[int32]int64{0: from}, 1<<20)
	kafkatest.Must(t, err)
	t.Cleanup(stream.Close)
	return stream
}

// wantValues reads a stream until it has given as many bytes as are wanted.
func wantValues(t *testing.T, stream *tail.Stream, want string) {
	t.Helper()
	var got string
	for len(got) < len(want) {
		batches, err := stream.Next(t.Context())
		kafkatest.Must(t, err)
		for batches.More() {
			records, err := batches.DecodeCommitted()
			kafkatest.Must(t, err)
			for _, record := range records {
				got += string(record.Value)
			}
		}
		stream.Advance(batches.Partition(), batches.Offset(), nil)
	}
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAStreamGoesOnFromItsOffsetOrFromWhatRetentionHasLeft(t *testing.T) {
	kafkatest.Run(t, func(t *testing.T, kafka *kafkatest.Cluster) {
		topic := kafka.Topic(1)
		for _, value := range "abcd" {
			write(t, kafka, topic, string(value))
		}
		var before kadm.Offsets
		before.AddOffset(topic, 0, 2, -1)
		_, err := kafka.Admin.DeleteRecords(t.Context(), before)
		kafkatest.Must(t, err)
		wantValues(t, streamOf(t, kafka, topic, 0), "cd")

		stream := streamOf(t, kafka, topic, 3)
		wantValues(t, stream, "d")
		write(t, kafka, topic, "e")
		wantValues(t, stream, "e")
	})
}

func TestAStreamDoesNotGoOnInARecreatedTopic(t *testing.T) {
	kafkatest.Run(t, func(t *testing.T, kafka *kafkatest.Cluster) {
		topic := kafka.Topic(1)
		write(t, kafka, topic, "old")
		stream := streamOf(t, kafka, topic, 0)
		wantValues(t, stream, "old")
		kafka.DeleteTopic(topic)
		kafka.CreateTopic(topic, 1)
		write(t, kafka, topic, "new")
		write(t, kafka, topic, "newer")
		for err := error(nil); !errors.Is(err, kafkalog.ErrRecreated); {
			if _, err = stream.Next(t.Context()); err == nil {
				t.Fatal("the stream has given records of the new topic")
			}
		}
	})
}
