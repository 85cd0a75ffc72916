package owner

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"

	"github.com/shareq-go/shareq/internal/calendar"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/wait"
)

func every(d time.Duration) Periodic {
	return Periodic{
		Name: "sweep",
		Next: func(after time.Time) time.Time { return after.Truncate(d).Add(d) },
		Record: func(_ context.Context, tick time.Time) (*kgo.Record, bool) {
			return &kgo.Record{Key: []byte(tick.UTC().Format(time.TimeOnly))}, true
		},
	}
}

func scheduling(p Periodic) func(*Config) {
	return func(cfg *Config) { cfg.Periodic = []Periodic{p} }
}

func (r *rig) wantTicks(want ...string) {
	r.t.Helper()
	var got []string
	for _, record := range r.Records(r.target) {
		got = append(got, string(record.Key))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		r.t.Errorf("fired %v, want %v", got, want)
	}
}

func TestTickSurvivesItsOwnerStoppingJustBefore(t *testing.T) {
	kafkatest.Run(t, func(t *testing.T, c *kafkatest.Cluster) {
		r := newRig(t, c, 3)
		// One tick only: a later one would take its place if the hand-over were slow.
		tick, schedule := time.Now().Add(12*time.Second).Truncate(time.Second), every(0)
		schedule.Next = func(after time.Time) time.Time {
			if after.Before(tick) {
				return tick
			}
			return time.Time{}
		}
		owners := []running{r.own(scheduling(schedule)), r.own(scheduling(schedule)), r.own(scheduling(schedule))}
		for _, owner := range owners {
			r.awaitPartitions(owner, 1)
		}
		firing := slices.IndexFunc(owners, func(o running) bool {
			return o.log.States()[partlog.PartitionOf(wait.TickKey(schedule.Name), 3)] != nil
		})
		time.Sleep(time.Until(tick) - 100*time.Millisecond)
		owners[firing].stop()

		record, _ := schedule.Record(t.Context(), tick)
		key := string(record.Key)
		kafkatest.Eventually(t, "the tick has fired", func() bool { return r.fired()[key] > 0 })
		for _, owner := range owners {
			owner.stop()
		}
		r.wantTicks(key)
	})
}

// Fake time begins at midnight.
func TestOnlyTheLatestMissedTickFires(t *testing.T) {
	inFakeTime(t, 2, func(_ *testing.T, r *rig) {
		runFor := func(d time.Duration) {
			owner := r.own(scheduling(every(time.Minute)))
			time.Sleep(d)
			owner.stop()
		}
		runFor(30 * time.Second) // is new, and sees no tick
		r.wantTicks()
		time.Sleep(5 * time.Minute)
		runFor(time.Minute)
		runFor(10 * time.Second)
		r.wantTicks("00:05:00", "00:06:00")
	})
}

func TestTickWaitsForAnOwnerThatHasTheSchedule(t *testing.T) {
	inFakeTime(t, 1, func(_ *testing.T, r *rig) {
		old := r.own()
		r.awaitPartitions(old, 1)
		r.own(scheduling(every(time.Hour)))
		time.Sleep(70 * time.Minute)
		r.wantTicks()
		old.stop()
		time.Sleep(time.Minute)
		r.wantTicks("01:00:00")
	})
}

func TestTickIsNotRecordedBeforeItIsDelivered(t *testing.T) {
	inFakeTime(t, 1, func(_ *testing.T, r *rig) {
		outage := r.failWrites(r.target, kerr.TopicAuthorizationFailed)
		owner := r.own(scheduling(every(time.Minute)))
		r.awaitProblem(owner, "TOPIC_AUTHORIZATION_FAILED")
		owner.stop()
		outage.Remove()
		r.own(scheduling(every(time.Minute)))
		time.Sleep(20 * time.Second)
		r.wantTicks("00:01:00")
	})
}

func TestScheduleGoesOnWhenAddedPartitionsMoveItsKey(t *testing.T) {
	schedule := every(time.Minute)
	home := func(count int) int32 { return partlog.PartitionOf(wait.TickKey(schedule.Name), count) }
	for i := 0; home(2) == home(3) || home(2) != home(4); i++ { // it moves, and then moves back
		schedule.Name = strconv.Itoa(i)
	}
	inFakeTime(t, 2, func(_ *testing.T, r *rig) {
		owners := []running{r.own(scheduling(schedule)), r.own(scheduling(schedule))}
		time.Sleep(119 * time.Second)
		r.growTo(3) // just before a tick
		time.Sleep(90 * time.Second)
		r.wantTicks("00:01:00", "00:02:00", "00:03:00")
		r.growTo(4)
		time.Sleep(time.Minute)
		r.wantTicks("00:01:00", "00:02:00", "00:03:00", "00:04:00")

		for _, owner := range owners {
			owner.stop()
		}
		count := 5
		for home(count) == home(4) {
			count++
		}
		r.growTo(count)
		time.Sleep(time.Minute)
		r.own(scheduling(schedule)) // finds that a tick was missed
		time.Sleep(10 * time.Second)
		r.wantTicks("00:01:00", "00:02:00", "00:03:00", "00:04:00", "00:05:00")
	})
}

// The owners hear of the new partition at different times, and a schedule moves between them.
func TestMovedScheduleIsNotRunTwice(t *testing.T) {
	for from := range int32(2) {
		schedule := every(time.Second)
		home := func(count int) int32 { return partlog.PartitionOf(wait.TickKey(schedule.Name), count) }
		for i := 0; home(2) != from || home(3) != 1-from; i++ {
			schedule.Name = strconv.Itoa(i)
		}
		inFakeTime(t, 2, func(t *testing.T, r *rig) {
			for range 2 {
				r.own(scheduling(schedule))
				time.Sleep(2600 * time.Millisecond)
			}
			r.growTo(3)
			time.Sleep(20 * time.Second)
			if fired := r.fired(); len(fired) != r.arrived() || fired["00:00:25"] != 1 {
				t.Errorf("fired %v", fired)
			}
		})
	}
}

func TestLatestTick(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seconds := rapid.SliceOfNDistinct(rapid.Int64Range(1, 1e9), 1, 50, rapid.ID).Draw(t, "ticks")
		slices.Sort(seconds)
		next := func(after time.Time) time.Time {
			if i, _ := slices.BinarySearch(seconds, after.Unix()+1); i < len(seconds) {
				return time.Unix(seconds[i], 0)
			}
			return time.Time{}
		}
		now := rapid.SampledFrom(seconds).Draw(t, "near") + rapid.Int64Range(0, 1000).Draw(t, "later")
		i, _ := slices.BinarySearch(seconds, now+1)
		if got := calendar.Next(next).Latest(time.Unix(0, 0), time.Unix(now, 0)); got.Unix() != seconds[i-1] {
			t.Fatalf("got %d, want %d", got.Unix(), seconds[i-1])
		}
	})
}
