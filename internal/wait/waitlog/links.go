package waitlog

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
)

// linkIDs has the hashes of the later links' ids, for each waiting chain that a search has read. So no search reads it again for another id.
type linkIDs map[wait.Ref][]uint64

func (l linkIDs) mayHave(chain wait.Ref, wanted map[uint64]bool) bool {
	hashes, isKnown := l[chain]
	return !isKnown || slices.ContainsFunc(hashes, func(hash uint64) bool { return wanted[hash] })
}

// jobOf returns what can be read of the job in a wait's record.
func jobOf(raw *kgo.Record, holds wait.Topic) (job wire.Copy) {
	if holds == wait.Gates {
		return wait.EntryOf(raw).Job
	}
	if t, ok := wait.TimerOf(raw); ok {
		job, _ = wire.ParseCopy(t.Record)
	}
	return job
}

func (l linkIDs) learn(raw *kgo.Record, holds wait.Topic) {
	job := jobOf(raw, holds)
	var hashes []uint64
	for link := range job.LaterLinks() {
		hashes = append(hashes, maphash.String(seed, link.ID))
	}
	l[wait.RefOf(raw)] = hashes
}

// dropStale forgets the chains that wait no longer, once those may be the most.
func (l *linkIDs) dropStale(m *wait.Machine) {
	if len(*l) <= 2*m.Len() {
		return
	}
	live := linkIDs{}
	for w := range m.All(time.Now()) {
		if hashes, isKnown := (*l)[w.Ref]; isKnown {
			live[w.Ref] = hashes
		}
	}
	*l = live
}
