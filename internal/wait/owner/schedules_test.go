package owner

import (
	"strconv"
	"testing"
	"time"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
)

// wantSchedule takes the ticks as times of day, and "" for none.
func (r *rig) wantSchedule(last, next string) {
	r.t.Helper()
	schedules, err := (&waitlog.Reader{Client: r.Client, Topic: r.topic}).Schedules(r.t.Context())
	must(r.t, err)
	clock := func(tick time.Time) string {
		if tick.IsZero() {
			return ""
		}
		return tick.UTC().Format(time.TimeOnly)
	}
	if len(schedules) != 1 || clock(schedules[0].Last) != last || clock(schedules[0].Next) != next || schedules[0].Record == nil {
		r.t.Errorf("the schedules are %+v, want one with the last tick %q and the next %q", schedules, last, next)
	}
}

func TestStoredTicksFollowAScheduleThroughItsChanges(t *testing.T) {
	schedule := every(time.Minute)
	home := func(count int) int32 { return partlog.PartitionOf(wait.TickKey(schedule.Name), count) }
	for i := 0; home(2) == home(3); i++ {
		schedule.Name = strconv.Itoa(i)
	}
	inFakeTime(t, 2, func(t *testing.T, r *rig) {
		owner := r.own(scheduling(schedule))
		time.Sleep(30 * time.Second)
		r.wantSchedule("", "00:01:00")
		time.Sleep(time.Minute)
		r.wantSchedule("00:01:00", "00:02:00")

		owner.stop()
		hourly := schedule
		hourly.Next = every(time.Hour).Next
		r.own(scheduling(hourly))
		time.Sleep(time.Minute)
		r.wantSchedule("00:01:00", "01:00:00")

		r.growTo(3)
		time.Sleep(time.Minute)
		r.wantSchedule("00:01:00", "01:00:00")
		if got := r.count(); got != (wait.Counts{}) {
			t.Errorf("the schedule's records count as timers: %+v", got)
		}
	})
}
