package worker

import (
	"testing"
	"time"
)

func TestAPausedPoolNeitherFetchesNorPassesOn(t *testing.T) {
	p, woken := newPool(10), false
	p.onRoom = func() { woken = true }
	resume := p.pause()
	p.push([]waiting{{}}, 0, time.Now())
	if demand, taken := p.demand(), p.takeQueued(time.Now(), 10); demand.Records > 0 || len(taken) > 0 {
		t.Errorf("it asks for %d records and gives up %d", demand.Records, len(taken))
	}
	if resume(); !woken || p.demand().Records != 9 {
		t.Errorf("after the pause it asks for %d records; woken: %t", p.demand().Records, woken)
	}

	p.pause()
	p.close()
	if taken := p.takeQueued(time.Now(), 10); len(taken) != 1 {
		t.Errorf("a drain gets %d jobs, want 1", len(taken))
	}
}
