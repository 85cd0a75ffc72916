package letters

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/wire"
)

// sources reads the records that letters point to. Those tend to be neighbours,
// so it keeps its last fetch.
type sources struct {
	client *kgo.Client
	last   []*kgo.Record
}

// at returns nil for a record that is gone, or too large to decode.
func (s *sources) at(ctx context.Context, at wire.Position) (*kgo.Record, error) {
	if record := s.kept(at); record != nil {
		return record, nil
	}
	var err error
	s.last, err = kafkalog.BatchAt(ctx, s.client, at)
	if errors.Is(err, kerr.OffsetOutOfRange) || errors.Is(err, kerr.UnknownTopicOrPartition) || kafkalog.TooLarge(err) {
		err = nil
	}
	return s.kept(at), err
}

func (s *sources) kept(at wire.Position) *kgo.Record {
	i, _ := slices.BinarySearchFunc(s.last, at.Offset, func(r *kgo.Record, offset int64) int { return int(r.Offset - offset) })
	if i < len(s.last) && wire.PositionOf(s.last[i]) == at {
		return s.last[i]
	}
	return nil
}
