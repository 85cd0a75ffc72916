package gate

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/shareq-go/shareq/internal/wire"
)

func (f *fed) endMember(index int, outcome Outcome) {
	f.write(MemberEnd{"b", index, outcome, noon}.write(1, nil))
}

func (f *fed) enterCallback(number int64, size int) {
	job := numberedJob(number)
	job.Batch = &wire.BatchRole{Batch: wire.Batch{ID: "b"}, Index: -1, Size: size}
	f.write(Entry{BatchRule(), "b", job}.write(1, noon, notMoved, nil))
}

// carryOut makes one round's writes, but only so many, and returns the counts of the callbacks that it sent.
func (f *fed) carryOut(writes int) (sent []wire.Batch, whole bool) {
	for _, s := range f.decide(noon.UnixMicro()) {
		if s.action == complete && writes > 0 {
			sent, writes = append(sent, s.done.Batch), writes-1
		}
		if writes--; writes < 0 {
			return sent, false
		}
		prefix := byte(entryPrefix)
		if s.action == deleteMember {
			prefix = memberPrefix
		}
		f.feed(recordKey(prefix, s.key), s.endValue(noon))
	}
	return sent, true
}

// successor is the next owner, which finds the log compacted.
func (f *fed) successor() *fed {
	next := newFed(Rules{})
	for i, raw := range f.log {
		replaced := false
		for _, later := range f.log[i+1:] {
			replaced = replaced || slices.Equal(later.Key, raw.Key)
		}
		if !replaced {
			next.feed(raw.Key, raw.Value)
		}
	}
	return next
}

// TestACallbackIsSentWhenAllHaveEndedWhateverTheOrderAndTheCrashes repeats members and callbacks too.
func TestACallbackIsSentWhenAllHaveEndedWhateverTheOrderAndTheCrashes(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		f, size, crashes := newFed(Rules{}), random.IntN(6), seed%2 == 1
		best, callbacks := map[int]Outcome{}, 0
		settle := func() {
			for f.next() <= noon.UnixMicro() {
				writes := 100
				if crashes && random.IntN(3) == 0 {
					writes = random.IntN(3)
				}
				sent, whole := f.carryOut(writes)
				for _, counts := range sent {
					var want [Skipped + 1]int
					for _, outcome := range best {
						want[outcome]++
					}
					if callbacks++; len(best) < size || [...]int{counts.Succeeded, counts.Dead, counts.Cancelled, counts.Skipped} != want {
						t.Fatalf("seed %d: a callback of %d has %+v after %v", seed, size, counts, best)
					}
				}
				if !whole || random.IntN(4) == 0 {
					f = f.successor()
				}
			}
		}
		for step, index := range append(random.Perm(size+1), random.Perm(size+1)...) {
			if outcome := Outcome(random.IntN(4)); index == size {
				f.enterCallback(int64(step), size)
			} else {
				f.endMember(index, outcome)
				if before, ended := best[index]; !ended || outcome < before {
					best[index] = outcome
				}
			}
			if random.IntN(2) == 0 {
				settle()
			}
		}
		settle()
		if callbacks == 0 || (callbacks > 1 && !crashes) || f.counts.Waiting > 0 {
			t.Fatalf("seed %d: %d callbacks were sent, and %d wait", seed, callbacks, f.counts.Waiting)
		}
		for _, g := range f.successor().gates {
			if g.batch.hasMembers() {
				t.Fatalf("seed %d: the members of a batch that is done are left", seed)
			}
		}
	}
}

func TestABatchIsForgottenAfterAWeekUnlessItsCallbackWaits(t *testing.T) {
	for size, wantKept := range map[int]bool{-1: false, 1: false, 2: true} {
		f := newFed(Rules{})
		f.endMember(0, Succeeded)
		if size >= 0 {
			f.enterCallback(1, size)
		}
		for _, passed := range []time.Duration{BatchMemory - time.Second, BatchMemory} {
			f.passed = noon.Add(passed).UnixMicro()
			for range 3 {
				f.carryOut(100)
			}
			if kept := len(f.successor().gates) > 0; kept != (wantKept || passed < BatchMemory) {
				t.Errorf("with a size of %d, after %v, the batch is kept: %t", size, passed, kept)
			}
		}
	}
}
