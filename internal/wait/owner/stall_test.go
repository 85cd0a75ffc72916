package owner

import (
	"testing"
	"time"
)

func TestOnlyGatesThatStandStillTakeMoreThanTheirLimit(t *testing.T) {
	var s stall
	now := time.Now()
	for i, step := range []struct {
		after time.Duration
		jobs  int
		want  bool
	}{
		{0, 200_000, false}, {stallPause, 199_999, false}, {stallPause - 1, 199_999, false}, {1, 199_999, true},
		{0, 210_000, true}, {0, 220_000, false}, {0, 210_000, false}, {stallPause, 210_000, true},
	} {
		if now = now.Add(step.after); s.makesRoom(step.jobs, now) != step.want {
			t.Errorf("step %d: want %v", i, step.want)
		}
	}
}
