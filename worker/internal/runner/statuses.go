package runner

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/registry"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wire"
)

// maxOfferedBytes bounds the statuses on their way that no claim waits for, and so no budget counts.
const maxOfferedBytes = 2 << 20

// prepareStatuses makes the status topic if a task needs it.
func (r *Runner) prepareStatuses(ctx context.Context, queuePartitions int) error {
	var longest time.Duration
	for _, kind := range registry.Of(r.cfg.Mux).Kinds {
		longest = max(longest, kind.KeepStatus)
	}
	if longest == 0 {
		return nil
	}
	topic := r.cfg.Names.StatusTopic()
	topic.Settings["retention.ms"] = strconv.FormatInt(max(longest, topology.StatusRetention).Milliseconds(), 10)
	err := r.prepareOwnTopic(ctx, topic, queuePartitions)
	if err == nil {
		r.store.statusPartitions, err = admin.RequireTopic(ctx, r.control, topic.Name)
	}
	if err == nil {
		r.store.statuses, err = partlog.NewWriter(r.cfg.Kafka.Shared, topic.Name)
	}
	if err != nil {
		return fmt.Errorf("a task is declared WithStatus: %w", err)
	}
	have, _ := admin.TopicSettings(ctx, r.control, topic.Name) // prepareOwnTopic has warned if they cannot be read
	if retention := time.Duration(have.Int("retention.ms")) * time.Millisecond; retention > 0 && retention < longest {
		r.cfg.Log.Warn("statuses are removed sooner than a task asks; raise retention.ms", "topic", topic.Name, "retention", retention, "asked", longest)
	}
	return nil
}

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
