package wire

import (
	"bytes"
	"hash/crc32"
	"maps"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Tag is a few bits of a waiting job's id. An index keeps one for each job, so that a search or a
// cancellation by id reads only the few records that can match. The zero value can match any id.
type Tag [3]byte

// The bits of a tag. A later link of a chain also answers to the id of the first link, and a child
// to its parent's, so the tag of either has half of each hash. That of a job with more ids is zero.
const (
	tagHasTwoIDs = 1 << 23
	tagHasLinks  = 1 << 22
	wholeHash    = 1<<22 - 1
	halfHashBits = 11
	halfHash     = 1<<halfHashBits - 1
)

func (t Tag) bits() uint32 { return uint32(t[0])<<16 | uint32(t[1])<<8 | uint32(t[2]) }

// HasLinks reports whether the job has later links, whose ids the tag says nothing about.
func (t Tag) HasLinks() bool { return t.bits()&tagHasLinks != 0 }

func hashID(id []byte) uint32 {
	sum := crc32.ChecksumIEEE(id)
	return (sum ^ sum>>22) & wholeHash
}

// IDSet is some ids, as they are compared with tags. The zero value is empty.
type IDSet struct {
	hashes map[uint32]bool // each whole, and its half along with tagHasTwoIDs
}

// Add puts an id in the set.
func (s *IDSet) Add(id string) {
	if s.hashes == nil {
		s.hashes = map[uint32]bool{}
	}
	hash := hashID([]byte(id))
	s.hashes[hash] = true
	s.hashes[hash&halfHash|tagHasTwoIDs] = true
}

// AddAll puts the ids of another set in this one.
func (s *IDSet) AddAll(other IDSet) {
	if s.hashes == nil {
		s.hashes = map[uint32]bool{}
	}
	maps.Copy(s.hashes, other.hashes)
}

// IsEmpty reports whether the set has no id.
func (s IDSet) IsEmpty() bool { return len(s.hashes) == 0 }

// MayHave is true if the tag's job has one of the ids, and seldom otherwise.
func (s IDSet) MayHave(t Tag) bool {
	switch bits := t.bits(); {
	case bits == 0:
		return !s.IsEmpty()
	case bits&tagHasTwoIDs != 0:
		return s.hashes[bits&halfHash|tagHasTwoIDs] || s.hashes[bits>>halfHashBits&halfHash|tagHasTwoIDs]
	default:
		return s.hashes[bits&wholeHash]
	}
}

// Summary is what an index needs of a [Copy].
type Summary struct {
	Tag                   Tag
	HasVerdict, HasFailed bool
	Priority              int8
	// Permits has the waits of its first permits, which is enough for the rules of nearly any task.
	Permits     [4][12]byte
	PermitCount int
}

// Peek reads an embedded [Copy], and allocates nothing.
func (f *Fields) Peek() (s Summary) {
	f.Bytes() // the key
	f.Bytes() // the value
	var id, otherID []byte
	var bits uint32
	markers, otherIDs := 0, 0
	for n := f.length(); n > 0 && f.Err == nil; n-- {
		h := kgo.RecordHeader{Key: kbin.UnsafeString(f.Bytes()), Value: f.Bytes()}
		switch {
		case h.Key == markerCopy:
			markers++
		case markers == 0 && isHeader(h, HeaderID):
			id = bytes.TrimSpace(h.Value)
		case markers == 0 && isLink(h):
			bits |= tagHasLinks
		case markers == 0 && isHeader(h, HeaderPriority):
			s.Priority, _ = ParsePriority(h.Value) // a worker makes a dead letter of one that is bad
		case markers == 0:
		case h.Key == headerPermit && s.PermitCount < len(s.Permits):
			s.Permits[s.PermitCount] = waitOfPermit(h.Value)
			s.PermitCount++
		case h.Key == headerSource && len(id) == 0:
			id = h.Value
		case h.Key == headerChain, h.Key == headerAncestor:
			otherID = h.Value
			otherIDs++
		case h.Key == headerReason:
			s.HasVerdict = true
		case h.Key == headerError:
			s.HasFailed = len(h.Value) > 0
		}
	}
	if markers != 1 || f.Err != nil || len(id) > MaxNameBytes { // only ParseCopy can tell what such a record means
		return Summary{}
	}
	switch otherIDs {
	case 0:
		bits |= hashID(id)
	case 1:
		bits |= tagHasTwoIDs | hashID(otherID)&halfHash<<halfHashBits | hashID(id)&halfHash
	default:
		bits = 0
	}
	s.Tag = Tag{byte(bits >> 16), byte(bits >> 8), byte(bits)}
	return s
}
