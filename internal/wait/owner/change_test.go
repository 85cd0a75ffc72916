package owner

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wait"
)

// hourlyAt ticks at some minutes of each hour, which must rise.
func hourlyAt(minutes ...time.Duration) func(*Config) {
	schedule := every(0)
	schedule.Next = func(after time.Time) time.Time {
		for hour := after.Truncate(time.Hour); ; hour = hour.Add(time.Hour) {
			for _, minute := range minutes {
				if tick := hour.Add(minute * time.Minute); tick.After(after) {
					return tick
				}
			}
		}
	}
	return scheduling(schedule)
}

// clock returns a time of the first day of fake time.
func clock(t *testing.T, text string) time.Time {
	t.Helper()
	at, err := time.Parse(time.DateTime, "2000-01-01 "+text+":00")
	must(t, err)
	return at
}

// shift is a time in which an owner has the partition. Its process has started at since, or else at from.
type shift struct {
	schedule          func(*Config)
	since, from, till string
}

func (r *rig) work(t *testing.T, shifts ...shift) {
	t.Helper()
	for _, s := range shifts {
		time.Sleep(time.Until(clock(t, s.from)))
		owner := r.newOwner([]func(*Config){s.schedule})
		if s.since != "" {
			owner.started = clock(t, s.since)
		}
		running := r.run(owner)
		time.Sleep(time.Until(clock(t, s.till)))
		running.stop()
	}
}

func TestAChangedScheduleCountsFromTheChange(t *testing.T) {
	early, late := hourlyAt(2), hourlyAt(8)
	for name, c := range map[string]struct {
		shifts []shift
		want   []string
	}{
		"to a time that has passed": {
			shifts: []shift{{schedule: late, from: "00:07", till: "00:09"}, {schedule: early, from: "01:04", till: "01:09"}},
			want:   []string{"00:08:00"},
		},
		"before its first tick": {
			shifts: []shift{{schedule: late, from: "00:01", till: "00:04"}, {schedule: early, from: "00:04", till: "00:09"}},
		},
		"and the next owner runs nothing from before it": {
			shifts: []shift{
				{schedule: late, from: "00:01", till: "00:04"},
				{schedule: early, from: "00:04", till: "00:05"},
				{schedule: early, since: "00:01", from: "00:05", till: "00:06"},
			},
		},
		"and then misses its first tick": {
			shifts: []shift{
				{schedule: late, from: "00:01", till: "00:04"},
				{schedule: early, from: "00:04", till: "00:05"},
				{schedule: early, from: "01:04", till: "01:05"},
				{schedule: early, from: "01:05", till: "01:06"},
			},
			want: []string{"01:02:00"},
		},
		"but owes a missed tick that both expressions have": {
			shifts: []shift{{schedule: late, from: "00:01", till: "00:02"}, {schedule: hourlyAt(4, 8), from: "00:09", till: "00:10"}},
			want:   []string{"00:08:00"},
		},
		"which is its worker's start, though an old one owns it then": {
			shifts: []shift{{schedule: late, from: "00:00", till: "00:03"}, {schedule: early, since: "00:01", from: "00:03", till: "00:04"}},
			want:   []string{"00:02:00"},
		},
		"and an old worker that gets it back runs nothing that was replaced": {
			shifts: []shift{
				{schedule: late, from: "00:00", till: "00:04"},
				{schedule: early, from: "00:04", till: "00:09"},
				{schedule: late, since: "00:00", from: "00:09", till: "00:10"},
				{schedule: early, since: "00:04", from: "00:10", till: "00:11"},
			},
		},
		"and loses no tick while an old worker has it back": {
			shifts: []shift{
				{schedule: early, from: "00:03", till: "00:04"},
				{schedule: late, from: "00:04", till: "00:05"},
				{schedule: early, since: "00:03", from: "00:05", till: "00:09"},
				{schedule: late, from: "00:09", till: "00:10"},
			},
			want: []string{"00:08:00"},
		},
		"also when it is rolled back": {
			shifts: []shift{
				{schedule: late, from: "00:00", till: "00:04"},
				{schedule: early, from: "00:04", till: "00:09"},
				{schedule: late, from: "00:09", till: "00:10"},
				{schedule: late, from: "01:09", till: "01:10"},
			},
			want: []string{"01:08:00"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, 1, func(t *testing.T, r *rig) {
				r.work(t, c.shifts...)
				r.wantTicks(c.want...)
			})
		})
	}
}

func TestWhatEarlierReleasesStoredTellsAChangeFromAMissedTick(t *testing.T) {
	at := func(text string) time.Time { return clock(t, text) }
	tick := func(times ...time.Time) *kgo.Record {
		return &kgo.Record{Key: wait.TickKey("sweep"), Value: tickValue(times...)}
	}
	description := func(next time.Time) *kgo.Record {
		return &kgo.Record{Key: wait.DescriptionKey("sweep"), Value: wait.Description(next, new(kgo.Record))}
	}
	for name, stored := range map[string][]*kgo.Record{
		"a tick alone":              {tick(at("00:08"))},
		"a tick and the next":       {description(at("00:08")), tick(at("00:08"), at("01:08"))},
		"a start and a description": {tick(wait.StartMark(at("00:30"))), description(at("01:08"))},
		"an earlier change":         {tick(at("00:20"), at("01:20")), description(at("01:08"))},
	} {
		for minute, want := range map[time.Duration][]string{8: {"01:08:00"}, 2: nil} {
			t.Run(name, func(t *testing.T) {
				inFakeTime(t, 1, func(t *testing.T, r *rig) {
					for _, record := range stored {
						r.Produce(&kgo.Record{Topic: r.topic, Key: record.Key, Value: record.Value})
					}
					r.work(t, shift{schedule: hourlyAt(minute), from: "01:10", till: "01:11"})
					r.wantTicks(want...)
				})
			})
		}
	}
}
