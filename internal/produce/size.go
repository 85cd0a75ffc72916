package produce

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/wire"
)

const (
	// fitsAnyTopic is a size up to which a topic's limit is not worth a request.
	fitsAnyTopic = 8 << 10

	describeTimeout = 5 * time.Second
	batchHeaderSize = 61
)

// TooLarge reports whether a batch was refused for its size, and so was not written.
func TooLarge(err error) bool {
	return errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)
}

// CheckClientLimit returns the error that the client would give a record for its size, whatever is sent with it.
func (s *Sender) CheckClientLimit(record *kgo.Record) error {
	size := wire.Size(record.Key, record.Value, record.Headers)
	overBatch := wire.BatchSize(record) > int(s.batchLimit(record.Topic))
	overBuffer := s.bufferLimit > 0 && int64(size) > s.bufferLimit
	if overBatch || overBuffer {
		return fmt.Errorf("%w (uncompressed_bytes=%d)", kerr.MessageTooLarge, size)
	}
	return nil
}

// CheckTopicLimit returns the error that a broker would give a record for its size. It returns nil
// if the broker does not tell the limit, as to a client that lacks DescribeConfigs.
func (s *Sender) CheckTopicLimit(ctx context.Context, record *kgo.Record) error {
	if wire.BatchSize(record) <= fitsAnyTopic {
		return nil
	}
	limit, known := s.topicLimit(ctx, record.Topic)
	if !known {
		return nil
	}
	if size := s.sizeAsSent(record); size > limit {
		return fmt.Errorf("%w (compressed_bytes=%d, max.message.bytes=%d)", kerr.MessageTooLarge, size, limit)
	}
	return nil
}

func (s *Sender) topicLimit(ctx context.Context, topic string) (limit int, known bool) {
	const setting = "max.message.bytes"
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Resources = []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{setting}},
	}
	resp, err := req.RequestWith(ctx, s.client)
	if err != nil || len(resp.Resources) != 1 {
		return 0, false
	}
	for _, config := range resp.Resources[0].Configs {
		if config.Name == setting && config.Value != nil {
			limit, err := strconv.Atoi(*config.Value)
			return limit, err == nil
		}
	}
	return 0, false
}

// sizeAsSent is the bytes of a batch that holds only this record, compressed as the client would.
func (s *Sender) sizeAsSent(record *kgo.Record) int {
	encoded := kmsg.Record{Length: int32(wire.BatchSize(record)), Key: record.Key, Value: record.Value}
	for _, h := range record.Headers {
		encoded.Headers = append(encoded.Headers, kmsg.Header(h))
	}
	plain := encoded.AppendTo(nil)
	size := len(plain)
	if compressor, ok := s.client.OptValue(kgo.WithCompressor).(kgo.Compressor); ok {
		if compressed, _ := compressor.Compress(new(bytes.Buffer), plain); compressed != nil {
			size = min(size, len(compressed))
		}
	}
	return batchHeaderSize + size
}
