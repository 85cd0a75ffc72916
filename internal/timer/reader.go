package timer

import (
	"cmp"
	"context"
	"hash/maphash"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/wire"
)

// Reader answers one who asks about a timers topic often: it keeps the indexes, and reads only
// what is new. After an error, the next call goes on from there. The zero value is ready. It is
// not safe for concurrent use.
type Reader struct {
	mirror kafkalog.Mirror[mirrored]
}

// mirrored is what a Reader keeps of a partition.
type mirrored struct {
	index
	schedules map[string]Schedule

	// digests are made only when they are asked for, and so only of timers that last.
	digests  []storedDigest // by offset
	digested int64          // the offset before which every live timer has one
}

// Digest is enough of a timer's job to rule most timers out of a search without reading them.
type Digest struct {
	id       uint32
	kind     uint16
	Retrying bool // a run of it has failed
	Chained  bool // it has later links, with ids of their own
}

type storedDigest struct {
	offset int64
	Digest
}

// Name is an id or a kind, ready to be compared with many digests.
type Name uint32

// NameOf hashes an id or a kind. Different ones may share a Name.
func NameOf(text string) Name { return Name(maphash.String(seeds[0], text)) }

// MayHaveID is true for the job's id, and seldom for another.
func (d Digest) MayHaveID(id Name) bool { return d.id == uint32(id) }

// MayHaveKind is true for the job's kind, and seldom for another.
func (d Digest) MayHaveKind(kind Name) bool { return d.kind == uint16(kind) }

// Listed is a live timer as memory has it.
type Listed struct {
	Digest
	Partition int32
	Offset    int64
	DueMicros int64
	Lease     bool
}

func (r *Reader) catchUp(ctx context.Context, client *kgo.Client, topic string) ([]*mirrored, error) {
	return r.mirror.CatchUp(ctx, client, topic, func(m *mirrored, raw *kgo.Record) {
		m.apply(raw)
		if m.schedules == nil {
			m.schedules = map[string]Schedule{}
		}
		applyToSchedules(m.schedules, raw)
	})
}

// Count is as the function [Count].
func (r *Reader) Count(ctx context.Context, client *kgo.Client, topic string) (Counts, error) {
	now := time.Now().UnixMicro()
	partitions, err := r.catchUp(ctx, client, topic)
	var sum Counts
	for _, m := range partitions {
		sum.add(m.counts(now))
	}
	return sum, err
}

// List visits the live timers that it can read, in no order. It keeps 16 bytes more for each.
func (r *Reader) List(ctx context.Context, client *kgo.Client, topic string, visit func(Listed)) error {
	partitions, err := r.catchUp(ctx, client, topic)
	if err != nil {
		return err
	}
	for number, m := range partitions {
		if err := m.digestNew(ctx, client, topic, int32(number)); err != nil {
			return err
		}
	}
	for number, m := range partitions {
		for _, e := range m.entries {
			if digest, ok := m.digestAt(e.offset); ok {
				visit(Listed{digest, int32(number), e.offset, e.due, e.lease})
			}
		}
	}
	return nil
}

func (m *mirrored) digestAt(offset int64) (Digest, bool) {
	i, ok := slices.BinarySearchFunc(m.digests, offset, func(d storedDigest, offset int64) int { return cmp.Compare(d.offset, offset) })
	if !ok {
		return Digest{}, false
	}
	return m.digests[i].Digest, true
}

func (m *mirrored) digestNew(ctx context.Context, client *kgo.Client, topic string, partition int32) error {
	if len(m.digests) > 2*len(m.entries) {
		m.dropStaleDigests()
	}
	var offsets []int64
	for _, e := range m.entries {
		if e.offset >= m.digested {
			offsets = append(offsets, e.offset)
		}
	}
	slices.Sort(offsets)
	m.digests = slices.Grow(m.digests, len(offsets))
	for raw, err := range kafkalog.Pick(ctx, client, topic, partition, offsets) {
		if err != nil {
			return err
		}
		if entry, ok := EntryOf(raw); ok {
			job, _ := wire.ParseCopy(entry.Record) // a listing shows what there is of a malformed one
			digest := Digest{id: uint32(NameOf(job.ID)), kind: uint16(NameOf(job.Kind)), Retrying: job.HasFailed()}
			for range job.LaterLinks() {
				digest.Chained = true
				break
			}
			m.digests = append(m.digests, storedDigest{raw.Offset, digest})
		}
		m.digested = raw.Offset + 1
	}
	return nil
}

func (m *mirrored) dropStaleDigests() {
	var live []storedDigest
	for _, e := range m.entries {
		if digest, ok := m.digestAt(e.offset); ok {
			live = append(live, storedDigest{e.offset, digest})
		}
	}
	slices.SortFunc(live, func(a, b storedDigest) int { return cmp.Compare(a.offset, b.offset) })
	m.digests = live
}
