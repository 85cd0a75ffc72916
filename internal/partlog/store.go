package partlog

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

// Produce writes a record's key, value and headers to the target.
func (p *Partition) Produce(record *kgo.Record, done func(error)) {
	p.owner.target.Start(p.Writes, WriteOf(AnyPartition, record, done))
}

// Store writes to a partition of the owned topic, until that succeeds or the time to write
// is over. A nil value is a tombstone.
func (p *Partition) Store(number int32, key, value []byte, done func(error)) {
	p.owner.log.Start(p.Writes, WriteOf(number, &kgo.Record{Key: key, Value: value}, func(err error) {
		if err == nil || p.Writes.Err() != nil {
			done(err)
			return
		}
		p.Report(err)
		AfterPause(p.Writes, func() { p.Store(number, key, value, done) })
	}))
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
