package wait

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

func (s *story) endMember(index int, outcome Outcome) {
	s.write(MemberEnd{Batch: "b", Index: index, Outcome: outcome, At: noon})
}

func (s *story) enterCallback(number int64, size int) {
	job := numberedJob(number)
	job.Batch = &wire.BatchRole{Batch: wire.Batch{ID: "b"}, Index: -1, Size: size}
	job.Headers = append(job.Headers,
		kgo.RecordHeader{Key: wire.HeaderBatch, Value: []byte("b")}, kgo.RecordHeader{Key: wire.HeaderBatchSize, Value: []byte(strconv.Itoa(size))})
	s.write(Entry{Rule: BatchRule(), Key: "b", Job: job, At: noon})
}

// TestACallbackIsSentWhenAllHaveEndedWhateverTheOrderAndTheOwners repeats members and callbacks too.
func TestACallbackIsSentWhenAllHaveEndedWhateverTheOrderAndTheOwners(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		s, size := newStory(t, Gates), random.IntN(6)
		best, callbacks := map[int]Outcome{}, 0
		settle := func() {
			for _, id := range s.settle() {
				if strings.Contains(id, " ") { // with a verdict
					continue
				}
				var want [Skipped + 1]int
				for _, outcome := range best {
					want[outcome]++
				}
				got := s.sent[id].Batch
				if callbacks++; len(best) < size || [...]int{got.Succeeded, got.Dead, got.Cancelled, got.Skipped} != want {
					t.Fatalf("seed %d: a callback of %d has %+v after %v", seed, size, got, best)
				}
			}
		}
		for step, index := range append(random.Perm(size+1), random.Perm(size+1)...) {
			if outcome := Outcome(random.IntN(4)); index == size {
				s.enterCallback(int64(step), size)
			} else {
				s.endMember(index, outcome)
				if before, ended := best[index]; !ended || outcome < before {
					best[index] = outcome
				}
			}
			[]func(){settle, settle, s.takeOver, func() { s.restore() }, func() {}}[random.IntN(5)]()
		}
		settle()
		if s.takeOver(); callbacks != 1 || len(s.gates.byID) > 0 {
			t.Fatalf("seed %d: %d callbacks were sent, and %d gates are more than an end", seed, callbacks, len(s.gates.byID))
		}
	}
}

func TestABatchIsForgottenAfterAWeekUnlessItsCallbackWaits(t *testing.T) {
	for size, wantKept := range map[int]bool{-1: false, 1: false, 2: true} {
		s := newStory(t, Gates)
		s.endMember(0, Succeeded)
		if size >= 0 {
			s.enterCallback(1, size)
		}
		for _, passed := range []time.Duration{BatchMemory - time.Second, BatchMemory} {
			s.settle()
			s.NotePassed(noon.Add(passed))
			s.settle()
			s.takeOver()
			if kept := len(s.gates.byID)+s.gates.idle.count > 0; kept != (wantKept || passed < BatchMemory) {
				t.Errorf("with a size of %d, after %v, the batch is kept: %t", size, passed, kept)
			}
		}
	}
}
