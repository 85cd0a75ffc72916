package worker_test

import (
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestAScheduleWhoseZoneChangesCountsFromTheChange(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		in := r.readyInspector()
		var runs journal
		// deploy runs a worker in whose zone it is nine o'clock at a moment, until it has announced its next tick.
		deploy := func(nine, next time.Time) (schedule inspect.Schedule) {
			offset := nine.Truncate(24 * time.Hour).Add(9 * time.Hour).Sub(nine)
			mux := stepMux(runs.succeed)
			kafkatest.Must(t, stepTask.Schedule(mux, "report", shareq.Cron("0 9 * * *", time.FixedZone("", int(offset.Seconds()))), step{}))
			defer r.start(mux).stop()
			kafkatest.Eventually(t, "the schedule has its next tick", func() bool {
				schedules, err := in.Schedules(t.Context())
				if err == nil && len(schedules) == 1 {
					schedule = schedules[0]
				}
				return schedule.Next.Equal(next)
			})
			return schedule
		}
		evening := time.Now().Truncate(time.Second).Add(5 * time.Hour)
		deploy(evening, evening)

		morning := time.Now().Truncate(time.Second).Add(time.Second)
		time.Sleep(time.Until(morning))
		schedule := deploy(morning, morning.Add(24*time.Hour))
		if fired := len(r.Records(r.names().Retry)); fired > 0 || !schedule.Last.IsZero() {
			t.Errorf("%d jobs were enqueued, the last for %v, which is before the change", fired, schedule.Last)
		}
	})
}
