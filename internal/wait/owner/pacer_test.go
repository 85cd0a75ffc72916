package owner

import (
	"testing"
	"time"

	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/wait"
)

func takeAll(t *turn) (taken int) {
	for t.Take() {
		taken++
	}
	return taken
}

// waitingTurns returns turns that have all been refused.
func waitingTurns(t *testing.T, count int) (*Pacer, []*turn) {
	t.Helper()
	p, taken := NewPacer(nil), 0
	turns := make([]*turn, count)
	for i := range turns {
		turns[i] = &turn{pacer: p, wake: idle.NewSignal()}
		taken += takeAll(turns[i])
	}
	if taken != wait.FirstAllowance {
		t.Fatalf("%d jobs were sent before any reading, want %d", taken, wait.FirstAllowance)
	}
	return p, turns
}

func TestPartitionsThatWaitShareAnAllowanceEvenly(t *testing.T) {
	p, turns := waitingTurns(t, 3)
	p.observe(wait.Reading{Known: true, Workers: 1, Slots: 90})
	for i, turn := range turns {
		if woken, taken := len(turn.wake) > 0, takeAll(turn); !woken || taken != 30 {
			t.Errorf("partition %d is woken: %t, and sends %d of 90", i, woken, taken)
		}
	}
}

func TestAPartitionPassesOnWhatItDoesNotUse(t *testing.T) {
	p, turns := waitingTurns(t, 2)
	p.observe(wait.Reading{Known: true, Workers: 1, Slots: 90})
	taken := takeAll(turns[1])
	turns[0].leave()
	if taken += takeAll(turns[1]); taken != 90 {
		t.Errorf("the other sends %d of 90", taken)
	}
}

func TestPartitionsTakeTurnsAtTheFloor(t *testing.T) {
	p, turns := waitingTurns(t, 3)
	for round := range 2 * len(turns) {
		p.observe(wait.Reading{Known: true, Workers: 1, Backlog: 1 << 20, Idle: 1})
		if next := turns[round%len(turns)]; round > 0 && !next.hasRoom() {
			t.Fatalf("in round %d, partition %d has no room", round, round%len(turns))
		}
		takeAll(turns[round%len(turns)])
	}
}

func TestAPartitionThatDoesNotAnswerTakesNoRoomFromTheOthers(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		p, turns := waitingTurns(t, 1)
		p.observe(wait.Reading{Known: true, Workers: 1, Slots: 1000})
		for range 1000 {
			turns[0].Take()
		}
		time.Sleep(stalledAfter + time.Millisecond)
		p.observe(wait.Reading{Known: true, Workers: 1, Slots: 100})
		if taken := takeAll(&turn{pacer: p, wake: idle.NewSignal()}); taken < 100 {
			t.Errorf("another partition sends %d jobs for 100 slots", taken)
		}
	})
}
