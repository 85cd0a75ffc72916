package shareq_test

import (
	"math"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
)

func TestExponential(t *testing.T) {
	const s, h, longest = time.Second, time.Hour, time.Duration(math.MaxInt64)
	for _, c := range []struct {
		first, limit time.Duration
		attempt      int
		want         time.Duration
	}{
		{s, h, -1, s}, {s, h, 0, s}, {s, h, 1, s}, {s, h, 2, 2 * s}, {s, h, 12, 2048 * s}, {s, h, 13, h},
		{s, h, 35, h}, {s, h, 64, h}, {s, h, 65, h}, {s, h, 310, h}, {s, h, math.MaxInt, h},
		{s, longest, 34, s << 33}, {s, longest, 35, longest}, {s, longest, 64, longest}, {s, longest, 310, longest},
		{h, s, 1, s}, {0, 0, 5, time.Millisecond}, {-s, h, 2, 2 * time.Millisecond},
	} {
		backoff, seen := shareq.Exponential(c.first, c.limit), map[time.Duration]bool{}
		for range 100 {
			wait := backoff(c.attempt, nil)
			if seen[wait] = true; wait > c.want || wait < c.want-c.want/4 {
				t.Fatalf("%+v: waits %v", c, wait)
			}
		}
		if len(seen) < 50 {
			t.Errorf("%+v: only %d different waits in 100", c, len(seen))
		}
	}
}
