package control

import (
	"encoding/binary"
	"hash/maphash"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

// shape is the matches that name the same fields, so that one look-up tries a job against them all.
type shape struct {
	id, kind, batch bool
	headers         []string // sorted

	marks  map[uint64]packedMark // by the first hash of their values
	filter *filter               // of those hashes; nil until there is one
	pauses map[string]Paused     // by their values
}

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func shapeOf(m Match) *shape {
	return &shape{id: m.ID != "", kind: m.Kind != "", batch: m.Batch != "", headers: slices.Sorted(maps.Keys(m.Header))}
}

func (s *shape) equal(other *shape) bool {
	return s.id == other.id && s.kind == other.kind && s.batch == other.batch && slices.Equal(s.headers, other.headers)
}

// appendValues appends what a job has in the shape's fields, or reports that it lacks one.
func (s *shape) appendValues(values []byte, id string, job *wire.Job) (_ []byte, ok bool) {
	if s.id {
		values = appendValue(values, id)
	}
	if s.kind {
		values = appendValue(values, job.Kind)
	}
	if s.batch {
		if !job.Batch.IsMember() {
			return values, false
		}
		values = appendValue(values, job.Batch.ID)
	}
	for _, name := range s.headers {
		i := len(job.Headers) - 1 // the last counts, as for a handler
		for i >= 0 && job.Headers[i].Key != name {
			i--
		}
		if i < 0 {
			return values, false
		}
		values = appendValue(values, job.Headers[i].Value)
	}
	return values, true
}

func (s *shape) valuesOf(m Match) []byte {
	job := wire.Job{Kind: m.Kind, Batch: &wire.BatchRole{Batch: wire.Batch{ID: m.Batch}}}
	for name, value := range m.Header {
		job.Headers = append(job.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	values, _ := s.appendValues(nil, m.ID, &job)
	return values
}

func appendValue[T string | []byte](values []byte, value T) []byte {
	return append(binary.AppendUvarint(values, uint64(len(value))), value...)
}

// findMark compares 128 bits of hash, which take less memory than the values.
func (s *shape) findMark(values []byte) (mark, bool) {
	hash := maphash.Bytes(seeds[0], values)
	if s.filter == nil || !s.filter.mayHave(hash) {
		return mark{}, false
	}
	packed, found := s.marks[hash]
	if !found {
		return mark{}, false
	}
	m := packed.unpack()
	return m, m.check == maphash.Bytes(seeds[1], values)
}

func (s *shape) putMark(values []byte, m mark) {
	if s.filter == nil {
		s.filter = new(filter)
	}
	hash := maphash.Bytes(seeds[0], values)
	m.check = maphash.Bytes(seeds[1], values)
	s.marks[hash] = m.pack()
	s.filter.add(hash)
}

func (s *shape) deleteMark(values []byte) {
	delete(s.marks, maphash.Bytes(seeds[0], values))
	s.filter.noteRemoved(maps.Keys(s.marks))
}
