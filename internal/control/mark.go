package control

import (
	"encoding/binary"

	"github.com/shareq-go/shareq/internal/wire"
)

// mark is all the cancellations of one match.
type mark struct {
	check  uint64 // the second hash of its values
	key    uint64 // a hash of its last record's key
	millis int64
	by     int // in View.users, of its last record
	cuts   []cut
}

// cut is where the jobs that a mark covers end in one topic.
type cut struct {
	topic int // in View.topics
	ends  []int64
}

type topic struct{ name, id string }

// covers goes by offsets. Only a job of a topic that was recreated, before or since, goes by the clock.
func (m *mark) covers(birth wire.Birth, topics []topic) bool {
	for _, c := range m.cuts {
		if t := topics[c.topic]; t.name == birth.Topic && (t.id == birth.TopicID || birth.TopicID == "") {
			return birth.Partition >= 0 && int(birth.Partition) < len(c.ends) && birth.Offset < c.ends[birth.Partition]
		}
	}
	return birth.Millis < m.millis
}

// absorb keeps what an earlier record covered, since two callers may write out of order.
func (m *mark) absorb(earlier mark) {
	m.millis = max(m.millis, earlier.millis)
	for _, old := range earlier.cuts {
		for i := range m.cuts {
			if c := &m.cuts[i]; c.topic == old.topic {
				c.ends = append(c.ends, old.ends[min(len(c.ends), len(old.ends)):]...)
				for p, end := range old.ends {
					c.ends[p] = max(c.ends[p], end)
				}
			}
		}
	}
}

// packedMark is a mark in one allocation.
type packedMark string

func (m *mark) pack() packedMark {
	data := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, m.check), m.key)
	data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(m.by)), uint64(m.millis))
	for _, c := range m.cuts {
		data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(c.topic)), uint64(len(c.ends)))
		last := int64(0)
		for _, end := range c.ends { // partitions tend to be about as long
			data, last = binary.AppendVarint(data, end-last), end
		}
	}
	return packedMark(data)
}

func (p packedMark) unpack() mark {
	data := []byte(p)
	m := mark{check: binary.LittleEndian.Uint64(data), key: binary.LittleEndian.Uint64(data[8:])}
	data = data[16:]
	next := func() uint64 {
		value, size := binary.Uvarint(data)
		data = data[size:]
		return value
	}
	m.by = int(next())
	for m.millis = int64(next()); len(data) > 0; {
		c := cut{topic: int(next()), ends: make([]int64, next())}
		last := int64(0)
		for i := range c.ends {
			step, size := binary.Varint(data)
			last, data = last+step, data[size:]
			c.ends[i] = last
		}
		m.cuts = append(m.cuts, c)
	}
	return m
}
