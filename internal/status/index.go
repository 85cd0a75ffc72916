package status

import (
	"cmp"
	"hash/maphash"
	"maps"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

// The ranks of a job's ends. Any other record ranks by the job's runs, below these.
const (
	rankEnded     = math.MaxUint32 - 1
	rankSucceeded = math.MaxUint32
)

var seed = maphash.MakeSeed()

// Index is where each job's status stands in one partition. The zero value is empty. It is
// a tail.State, and safe for concurrent use.
//
// It keeps a hash of each id, so a reader must compare the id of the record that it finds.
type Index struct {
	mu      sync.Mutex
	entries map[uint64]entry
	pruneAt int // entries
}

type entry struct {
	offset  int64
	birth   birth
	rank    uint32
	expires uint32 // Unix seconds
}

// birth is a wire.Birth in less memory.
type birth struct {
	partition      uint64 // a hash, with the topic
	offset, millis int64
}

func birthOf(b wire.Birth) birth {
	return birth{maphash.String(seed, b.Topic) ^ maphash.String(seed, b.TopicID) + uint64(b.Partition), b.Offset, b.Millis}
}

// compare needs no clock for two jobs of one partition, which is where an id leads by default.
func (b birth) compare(other birth) int {
	if b.partition == other.partition {
		return cmp.Compare(b.offset, other.offset)
	}
	return cmp.Compare(b.millis, other.millis)
}

// CompareBirths is positive if a is the later.
func CompareBirths(a, b wire.Birth) int { return birthOf(a).compare(birthOf(b)) }

func rankOf(r *Record) uint32 {
	switch {
	case r.State == Succeeded:
		return rankSucceeded
	case r.State.Ended():
		return rankEnded
	case r.State == Running:
		return uint32(2 * r.Runs)
	}
	return uint32(2*r.Runs + 1)
}

// Apply keeps the record if it counts: the newest birth, then success, then another end,
// then the most runs, then the last written.
func (x *Index) Apply(record *kgo.Record) {
	r, err := decodeHead(record)
	if err != nil || record.Value == nil {
		return
	}
	e := entry{record.Offset, birthOf(r.Birth), rankOf(&r), uint32(min(max(r.Expires.Unix(), 0), math.MaxUint32))}
	id := maphash.String(seed, r.ID)
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.entries == nil {
		x.entries = map[uint64]entry{}
	}
	if old, found := x.entries[id]; !found || cmp.Or(e.birth.compare(old.birth), cmp.Compare(e.rank, old.rank)) >= 0 {
		x.entries[id] = e
	}
	if len(x.entries) > x.pruneAt {
		now := time.Now().Unix()
		maps.DeleteFunc(x.entries, func(_ uint64, e entry) bool { return int64(e.expires) < now })
		x.pruneAt = len(x.entries)*3/2 + 1024
	}
}

// Reset empties the index.
func (x *Index) Reset() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.entries, x.pruneAt = nil, 0
}

// Find returns the offset of a job's status, and whether that is an end.
func (x *Index) Find(id string) (offset int64, ended, found bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	e, found := x.entries[maphash.String(seed, id)]
	if !found || int64(e.expires) < time.Now().Unix() {
		return 0, false, false
	}
	return e.offset, e.rank >= rankEnded, true
}
