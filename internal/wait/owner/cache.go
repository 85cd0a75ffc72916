package owner

import (
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	cacheOverhead = 256 // what a kept record costs beside its bytes
	// cacheAge is how long a record may stay once others need its room, so that gates which stand still cannot fill the cache.
	cacheAge = time.Minute
)

// cache holds the records of the waits that are about to be due, which saves reading them again.
type cache struct {
	limit int

	mu      sync.Mutex
	used    int
	records map[cacheKey]cached
	sweptAt time.Time
}

type cacheKey struct {
	partition int32
	ref       wait.Ref
}

type cached struct {
	record *kgo.Record
	keptAt time.Time
}

func newCache(limit int) *cache { return &cache{limit: limit, records: map[cacheKey]cached{}} }

func cacheCost(raw *kgo.Record) int {
	return wire.Size(raw.Key, raw.Value, raw.Headers) + cacheOverhead
}

// keep does nothing if the cache is full.
func (c *cache) keep(raw *kgo.Record, now time.Time) {
	key, cost := cacheKey{raw.Partition, wait.RefOf(raw)}, cacheCost(raw)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.used+cost > c.limit && now.Sub(c.sweptAt) > time.Second {
		c.sweptAt = now
		c.dropWhere(func(_ cacheKey, old cached) bool { return now.Sub(old.keptAt) > cacheAge })
	}
	if _, isKept := c.records[key]; !isKept && c.used+cost <= c.limit {
		c.records[key] = cached{record: partlog.Clone(raw), keptAt: now}
		c.used += cost
	}
}

func (c *cache) has(partition int32, ref wait.Ref) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.records[cacheKey{partition, ref}].record != nil
}

// take removes a record and returns it, or nil.
func (c *cache) take(partition int32, ref wait.Ref) *kgo.Record {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := cacheKey{partition, ref}
	raw := c.records[key].record
	if raw != nil {
		delete(c.records, key)
		c.used -= cacheCost(raw)
	}
	return raw
}

func (c *cache) dropPartition(partition int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropWhere(func(key cacheKey, _ cached) bool { return key.partition == partition })
}

// dropWhere needs mu.
func (c *cache) dropWhere(drops func(cacheKey, cached) bool) {
	for key, kept := range c.records {
		if drops(key, kept) {
			delete(c.records, key)
			c.used -= cacheCost(kept.record)
		}
	}
}
