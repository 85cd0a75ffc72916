package gate

import (
	"bytes"
	"sync"

	"github.com/shareq-go/shareq/internal/wire"
)

const cacheOverhead = 96 // what a kept value costs beside its bytes

// cache holds the values of entries whose turn comes soon, which saves reading them again.
type cache struct {
	limit int

	mu     sync.Mutex
	used   int
	values map[wire.EntryKey][]byte
}

// keep makes room by dropping any others, so that gates which stand still cannot fill the cache.
func (c *cache) keep(key wire.EntryKey, value []byte) {
	cost := len(value) + cacheOverhead
	c.mu.Lock()
	defer c.mu.Unlock()
	if cost > c.limit/4 || c.values[key] != nil {
		return
	}
	if c.used+cost > c.limit {
		for other := range c.values {
			if c.drop(other); c.used+cost <= c.limit/8*7 {
				break
			}
		}
	}
	c.values[key] = bytes.Clone(value)
	c.used += cost
}

// take removes a value and returns it, or nil.
func (c *cache) take(key wire.EntryKey) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.drop(key)
}

func (c *cache) drop(key wire.EntryKey) []byte {
	value := c.values[key]
	if value != nil {
		delete(c.values, key)
		c.used -= len(value) + cacheOverhead
	}
	return value
}
