package waitlog

import (
	"cmp"
	"context"
	"hash/maphash"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
)

// Digest is enough of a timer's job to rule most timers out of a listing without reading them.
type Digest struct {
	kind     uint16
	Retrying bool // a run of it has failed
}

var seed = maphash.MakeSeed()

func hashKind(kind string) uint16 { return uint16(maphash.String(seed, kind)) }

// MayHaveKind is true for the job's kind, and seldom for another.
func (d Digest) MayHaveKind(kind string) bool { return d.kind == hashKind(kind) }

// Listed is a live timer as memory has it.
type Listed struct {
	wait.Indexed
	Digest
	Partition int32
}

// digests are made only when they are asked for, and so only of timers that last.
type digests struct {
	stored []storedDigest // by offset
	end    int64          // the offset before which every live timer has one
}

type storedDigest struct {
	offset int64
	Digest
}

func (d *digests) at(offset int64) (Digest, bool) {
	i, found := slices.BinarySearchFunc(d.stored, offset, func(s storedDigest, offset int64) int { return cmp.Compare(s.offset, offset) })
	if !found {
		return Digest{}, false
	}
	return d.stored[i].Digest, true
}

// List visits the live timers that it can read, in no order. It keeps 16 bytes more for each.
func (r *Reader) List(ctx context.Context, visit func(Listed)) error {
	partitions, err := r.catchUp(ctx)
	for _, p := range partitions {
		err = cmp.Or(err, r.digestNew(ctx, p))
	}
	if err != nil {
		return err
	}
	for _, p := range partitions {
		for w := range p.All() {
			if digest, found := p.digests.at(w.Ref.Offset()); found {
				visit(Listed{Indexed: w, Digest: digest, Partition: p.number})
			}
		}
	}
	return nil
}

func (r *Reader) digestNew(ctx context.Context, p *partition) error {
	d := &p.digests
	if len(d.stored) > 2*p.Len() {
		p.dropStaleDigests()
	}
	var refs []wait.Ref
	for w := range p.All() {
		if w.Ref.Offset() >= d.end {
			refs = append(refs, w.Ref)
		}
	}
	d.stored = slices.Grow(d.stored, len(refs))
	return r.pick(ctx, p, wait.Offsets(refs), func(raw *kgo.Record) {
		if t, ok := wait.TimerOf(raw); ok {
			job, _ := wire.ParseCopy(t.Record) // a listing shows what there is of a malformed one
			d.stored = append(d.stored, storedDigest{raw.Offset, Digest{kind: hashKind(job.Kind), Retrying: job.HasFailed()}})
		}
		d.end = raw.Offset + 1
	})
}

func (p *partition) dropStaleDigests() {
	var live []storedDigest
	for w := range p.All() {
		if digest, found := p.digests.at(w.Ref.Offset()); found {
			live = append(live, storedDigest{w.Ref.Offset(), digest})
		}
	}
	slices.SortFunc(live, func(a, b storedDigest) int { return cmp.Compare(a.offset, b.offset) })
	p.digests.stored = live
}
