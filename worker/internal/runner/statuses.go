package runner

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wire"
)

// maxOfferedBytes bounds the statuses on their way that no claim waits for, and so no budget counts.
const maxOfferedBytes = 2 << 20

func (s *store) WriteStatus(record *status.Record, done func(error)) {
	s.writeStatus(record.ID, record.Encode(), done)
}

func (s *store) OfferStatus(record *status.Record) (taken bool) {
	encoded := record.Encode()
	bytes := int64(wire.Size(encoded.Key, encoded.Value, encoded.Headers) + readJobBytes)
	if s.offeredBytes.Add(bytes) > maxOfferedBytes {
		s.offeredBytes.Add(-bytes)
		return false
	}
	s.writeStatus(record.ID, encoded, func(error) { s.offeredBytes.Add(-bytes) })
	return true
}

func (s *store) writeStatus(id string, record *kgo.Record, done func(error)) {
	ctx, done := s.begin(s.statusTopic, done)
	s.statuses.Start(ctx, partlog.Write{
		Partition: partlog.PartitionOf([]byte(id), s.statusPartitions),
		Key:       record.Key,
		Size:      wire.Size(record.Key, record.Value, record.Headers),
		Body:      func() ([]byte, []kgo.RecordHeader) { return record.Value, record.Headers },
		Done:      done,
	})
}
