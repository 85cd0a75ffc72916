package partlog

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/wire"
)

// Produce writes a record's key, value and headers to the target.
func (p *Partition) Produce(record *kgo.Record) error {
	return p.owner.target.Write(p.Writes, WriteOf(AnyPartition, record, nil))
}

// Store writes to a partition of the owned topic, until that succeeds or the time to write
// is over. A nil value is a tombstone.
func (p *Partition) Store(number int32, key, value []byte) error {
	for {
		err := p.owner.log.Write(p.Writes, WriteOf(number, &kgo.Record{Key: key, Value: value}, nil))
		if err == nil {
			return nil
		}
		if p.Report(err); !idle.Sleep(p.Writes, RetryPause) {
			return err
		}
	}
}

// Probe returns once a tombstone is written to the partition, and fails only if ctx ends. One that is refused
// or slow counts for [Partition.TroubledAt].
func (p *Partition) Probe(ctx context.Context, key []byte) error {
	for hasFailed := false; ; hasFailed = true {
		start := time.Now()
		err := p.owner.log.Write(ctx, Write{Partition: p.Number, Key: key, Size: len(key)})
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if hasFailed || time.Since(start) > slowAnswer {
			p.noteTrouble()
		}
		if err == nil {
			return nil
		}
		p.Report(err)
		idle.Sleep(ctx, RetryPause)
	}
}

// SetBookmark keeps an offset of the partition with the group, where the next owner finds it without reading the log.
func (p *Partition) SetBookmark(ctx context.Context, offset int64) error {
	return p.owner.Commit(ctx, p.owner.cfg.Topic, map[int32]int64{p.Number: offset})
}

// Bookmarked returns the record at the offset that was last given to [Partition.SetBookmark], or nil if there is none.
func (p *Partition) Bookmarked(ctx context.Context) (*kgo.Record, error) {
	offsets, err := kafkalog.Committed(ctx, p.owner.client, p.owner.cfg.Group, p.owner.cfg.Topic)
	offset, found := offsets[p.Number]
	if !found {
		return nil, err
	}
	record, err := kafkalog.At(ctx, p.owner.client, p.at(offset))
	if errors.Is(err, kafkalog.ErrGone) {
		return nil, nil
	}
	return record, err
}

// WriteOf returns the write of a record's key, value and headers.
func WriteOf(partition int32, record *kgo.Record, done func(error)) Write {
	return Write{
		Partition: partition,
		Key:       record.Key,
		Size:      wire.Size(record.Key, record.Value, record.Headers),
		Body:      func() ([]byte, []kgo.RecordHeader) { return record.Value, record.Headers },
		Done:      done,
	}
}

// AfterPause calls f after [RetryPause], or sooner if ctx ends. No goroutine waits meanwhile.
func AfterPause(ctx context.Context, f func()) {
	pause, cancel := context.WithTimeout(ctx, RetryPause)
	context.AfterFunc(pause, func() {
		cancel()
		f()
	})
}
