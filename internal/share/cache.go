package share

import (
	"bytes"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
)

// cacheLife is how long a batch keeps its place unused, if another needs it.
const cacheLife = time.Second

// Cache keeps the decompressed batches that fetches ended in the middle of, because the
// broker sends all of a batch again with each further piece. It is for one goroutine.
type Cache struct {
	limit   func() int
	bytes   int
	batches map[cacheKey]cachedBatch
	scratch kafkalog.Scratch
}

type cacheKey struct {
	topic     string
	partition int32
	head      [offsetsEnd]byte // has the offset, the length and the checksum
}

type cachedBatch struct {
	data   []byte
	usedAt time.Time
}

// NewCache returns a cache that takes no batch which would bring it over limit bytes.
func NewCache(limit func() int) *Cache {
	return &Cache{limit: limit, batches: map[cacheKey]cachedBatch{}}
}

// Bytes returns what the cache has now.
func (c *Cache) Bytes() int { return c.bytes }

// decompress returns bytes that are good until the next call.
func (c *Cache) decompress(b *Batch, compressed []byte, codec kgo.CompressionCodecType) (data []byte, err error) {
	if c == nil {
		return b.decompressor.Decompress(compressed, codec)
	}
	last, now := b.Last(), time.Now()
	key := cacheKey{last.table.topic, last.table.partition, [offsetsEnd]byte(b.data)}
	isBorrowed := false
	if data = c.remove(key); data == nil {
		if data, isBorrowed, err = c.scratch.Decompress(b.decompressor, compressed, codec); err != nil {
			return nil, err
		}
	}
	for other, cached := range c.batches {
		if now.Sub(cached.usedAt) > cacheLife { // another worker has probably had the rest
			c.remove(other)
		}
	}
	if last.first >= b.last { // no further piece will come
		return data, nil
	}
	if isBorrowed {
		data = bytes.Clone(data)
	}
	if c.bytes+cap(data) <= c.limit() {
		c.batches[key] = cachedBatch{data: data, usedAt: now}
		c.bytes += cap(data)
	}
	return data, nil
}

func (c *Cache) remove(key cacheKey) []byte {
	data := c.batches[key].data
	c.bytes -= cap(data)
	delete(c.batches, key)
	return data
}
