package timer

import (
	"bytes"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	cacheBytes    = 16 << 20 // for all of an owner's partitions
	cacheOverhead = 256      // what a kept record costs beside its bytes

	// cacheHorizon keeps far timers from filling the cache for days.
	cacheHorizon = time.Minute
)

// cache holds records that are due soon, which saves reading them again.
type cache struct {
	used    *atomic.Int64 // shared with the owner's other partitions
	records map[keyID]*kgo.Record
}

func cacheCost(raw *kgo.Record) int64 { return int64(recordBytes(raw) + cacheOverhead) }

// keep does nothing if the cache is full.
func (c *cache) keep(id keyID, raw *kgo.Record) {
	if c.used.Add(cacheCost(raw)) > cacheBytes {
		c.used.Add(-cacheCost(raw))
		return
	}
	if c.records == nil {
		c.records = map[keyID]*kgo.Record{}
	}
	c.records[id] = detach(raw)
}

// detach copies a record, which would otherwise pin all that was fetched with it.
func detach(raw *kgo.Record) *kgo.Record {
	copied := &kgo.Record{Topic: raw.Topic, Partition: raw.Partition, Offset: raw.Offset, Timestamp: raw.Timestamp}
	copied.Key, copied.Value = bytes.Clone(raw.Key), bytes.Clone(raw.Value)
	for _, h := range raw.Headers {
		copied.Headers = append(copied.Headers, kgo.RecordHeader{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)})
	}
	return copied
}

// pop removes a key's record and returns it, or nil.
func (c *cache) pop(id keyID) *kgo.Record {
	raw := c.records[id]
	if raw != nil {
		delete(c.records, id)
		c.used.Add(-cacheCost(raw))
	}
	return raw
}

func (c *cache) clear() {
	for id := range c.records {
		c.pop(id)
	}
}
