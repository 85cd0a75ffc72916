package probe

import (
	"testing"
	"time"
)

func TestOccupancyCountsUnfinishedJobs(t *testing.T) {
	var o occupancy
	o.advance(time.Unix(10, 0), 1)
	o.advance(time.Unix(12, 0), 1)
	o.advance(time.Unix(13, 0), -1)
	o.advance(time.Unix(17, 0), 0)
	if want := (3 + 5) * time.Second; o.busy != want {
		t.Errorf("busy for %v, want %v", o.busy, want)
	}
}
