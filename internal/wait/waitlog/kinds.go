package waitlog

import (
	"cmp"
	"context"
	"hash/maphash"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wait"
)

var seed = maphash.MakeSeed()

func hashKind(kind string) uint16 { return uint16(maphash.String(seed, kind)) }

// kindHashes rules most waits out of a search by kind, without reading them again. They are
// made at the first such search, and take 16 bytes for each wait.
type kindHashes struct {
	stored []storedKind // by offset
	end    int64        // the offset before which every live wait has one
}

type storedKind struct {
	offset int64
	hash   uint16
}

func (k *kindHashes) at(offset int64) (hash uint16, found bool) {
	i, found := slices.BinarySearchFunc(k.stored, offset, func(s storedKind, offset int64) int { return cmp.Compare(s.offset, offset) })
	if !found {
		return 0, false
	}
	return k.stored[i].hash, true
}

// List visits the live waits, in no order. If kinds is not nil, it leaves out most of those with another kind.
func (r *Reader) List(ctx context.Context, kinds []string, visit func(partition int32, w *wait.Indexed)) error {
	partitions, err := r.catchUp(ctx)
	if err != nil {
		return err
	}
	var wanted []uint16
	for _, kind := range kinds {
		wanted = append(wanted, hashKind(kind))
	}
	for _, p := range partitions {
		if kinds != nil {
			if err := r.hashNewKinds(ctx, p); err != nil {
				return err
			}
		}
		var w wait.Indexed // one for all, since it escapes
		for w = range p.All(time.Now()) {
			if kinds == nil {
				visit(p.number, &w)
			} else if hash, found := p.kinds.at(w.Ref.Offset()); found && slices.Contains(wanted, hash) {
				visit(p.number, &w)
			}
		}
	}
	return nil
}

func (r *Reader) hashNewKinds(ctx context.Context, p *partition) error {
	k := &p.kinds
	if len(k.stored) > 2*p.Len() {
		p.dropStaleKinds()
	}
	var refs []wait.Ref
	for w := range p.All(time.Now()) {
		if w.Ref.Offset() >= k.end {
			refs = append(refs, w.Ref)
		}
	}
	k.stored = slices.Grow(k.stored, len(refs))
	return r.pick(ctx, p, wait.Offsets(refs), func(raw *kgo.Record) {
		k.stored = append(k.stored, storedKind{offset: raw.Offset, hash: hashKind(jobOf(raw, r.Holds).Kind)})
		k.end = raw.Offset + 1
	})
}

func (p *partition) dropStaleKinds() {
	var live []storedKind
	for w := range p.All(time.Now()) {
		if hash, found := p.kinds.at(w.Ref.Offset()); found {
			live = append(live, storedKind{offset: w.Ref.Offset(), hash: hash})
		}
	}
	slices.SortFunc(live, func(a, b storedKind) int { return cmp.Compare(a.offset, b.offset) })
	p.kinds.stored = live
}
