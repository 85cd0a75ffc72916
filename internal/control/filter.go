package control

import "iter"

const (
	filterBits = 1 << 20

	// staleBits is how many hashes may be removed before a filter is built again.
	staleBits = 10_000
)

// filter rules out nine in ten hashes that a full map of marks lacks. It fits a processor's
// cache, where a look-up in that map would cost each job a twentieth of its time.
type filter struct {
	bits    [filterBits / 64]uint64
	removed int
}

func (f *filter) add(hash uint64) { f.bits[hash%filterBits/64] |= 1 << (hash % 64) }

func (f *filter) mayHave(hash uint64) bool { return f.bits[hash%filterBits/64]&(1<<(hash%64)) != 0 }

// noteRemoved takes the hashes that are left.
func (f *filter) noteRemoved(left iter.Seq[uint64]) {
	if f.removed++; f.removed < staleBits {
		return
	}
	*f = filter{}
	for hash := range left {
		f.add(hash)
	}
}
