package timer

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq/internal/partlog"
)

const (
	cacheOverhead = 256 // what a kept record costs beside its bytes

	// cacheHorizon keeps far timers from filling the cache for days.
	cacheHorizon = time.Minute
)

// cache holds records that are due soon, by offset, which saves reading them again.
type cache struct {
	room    *semaphore.Weighted // shared with the owner's other partitions
	records map[int64]*kgo.Record
}

func cacheCost(raw *kgo.Record) int64 { return int64(recordBytes(raw) + cacheOverhead) }

// keep does nothing if the cache is full.
func (c *cache) keep(raw *kgo.Record) {
	if !c.room.TryAcquire(cacheCost(raw)) {
		return
	}
	if c.records == nil {
		c.records = map[int64]*kgo.Record{}
	}
	c.records[raw.Offset] = partlog.Clone(raw)
}

// pop removes a record and returns it, or nil.
func (c *cache) pop(offset int64) *kgo.Record {
	raw := c.records[offset]
	if raw != nil {
		delete(c.records, offset)
		c.room.Release(cacheCost(raw))
	}
	return raw
}

func (c *cache) clear() {
	for offset := range c.records {
		c.pop(offset)
	}
}
