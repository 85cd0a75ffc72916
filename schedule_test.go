package shareq_test

import (
	"fmt"
	"slices"
	"testing"
	"time"
	_ "time/tzdata"

	"pgregory.net/rapid"

	"github.com/shareq-go/shareq"
)

// Among them: a change of half an hour, one at midnight, one of two hours, and winter time as the exception.
var changingZones = []string{
	"America/New_York", "Europe/Berlin", "Europe/London", "Europe/Dublin", "Australia/Lord_Howe",
	"America/Santiago", "America/Havana", "Antarctica/Troll", "Africa/Casablanca", "Asia/Kolkata",
}

func zoneNamed(t rapid.TB, name string) *time.Location {
	t.Helper()
	zone, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

func nextOf(t rapid.TB, when shareq.Schedule) func(time.Time) time.Time {
	t.Helper()
	mux := shareq.NewMux()
	if err := shareq.NewTask[struct{}]("tick").Schedule(mux, "tick", when, struct{}{}); err != nil {
		t.Fatal(err)
	}
	return when.Next
}

func TestDailyCronTicksOnceEachDayAcrossDaylightSaving(t *testing.T) {
	for _, name := range changingZones {
		zone := zoneNamed(t, name)
		for _, at := range [][2]int{{0, 0}, {0, 30}, {1, 30}, {2, 0}, {2, 15}, {2, 30}, {3, 0}, {23, 30}} {
			for _, year := range []int{2027, 2040} { // the second is a leap year past the listed changes
				next := nextOf(t, shareq.Cron(fmt.Sprintf("%d %d * * *", at[1], at[0]), zone))
				tick := time.Date(year, 1, 1, 0, 0, 0, -1, zone)
				for day := range 400 {
					tick = next(tick)
					want := time.Date(year, 1, 1+day, at[0], at[1], 0, 0, time.UTC).Format(time.DateTime)
					// The clock shows the time, or has just jumped over it.
					before, got := tick.Add(-time.Second).In(zone).Format(time.DateTime), tick.In(zone).Format(time.DateTime)
					if before >= want || got < want {
						t.Fatalf("%s: the tick for %s is at %v", name, want, tick)
					}
				}
			}
		}
	}
}

func TestCronTicks(t *testing.T) {
	newYork := zoneNamed(t, "America/New_York")
	for name, c := range map[string]struct {
		when  shareq.Schedule
		ticks []string // the first is where to start
	}{
		"a repeated time ticks the first time": {shareq.Cron("30 1 * * *", newYork), []string{"2027-11-07T00:00:00-04:00", "2027-11-07T01:30:00-04:00", "2027-11-08T01:30:00-05:00"}},
		"from within the repeated hour":        {shareq.Cron("30 1 * * *", newYork), []string{"2027-11-07T01:10:00-05:00", "2027-11-08T01:30:00-05:00"}},
		"a skipped time ticks at the change":   {shareq.Cron("30 2 * * *", newYork), []string{"2027-03-14T00:00:00-05:00", "2027-03-14T03:00:00-04:00", "2027-03-15T02:30:00-04:00"}},
		"hourly through the repeated hour":     {shareq.Cron("0 * * * *", newYork), []string{"2027-11-07T00:30:00-04:00", "2027-11-07T01:00:00-04:00", "2027-11-07T01:00:00-05:00", "2027-11-07T02:00:00-05:00"}},
		"hourly over the skipped hour":         {shareq.Cron("30 * * * *", newYork), []string{"2027-03-14T01:00:00-05:00", "2027-03-14T01:30:00-05:00", "2027-03-14T03:30:00-04:00"}},
		"no zone is UTC":                       {shareq.Cron("@daily", nil), []string{"2027-01-01T20:00:00-05:00", "2027-01-03T00:00:00Z"}},
		"spaces and letter case":               {shareq.Cron("\t0  9 * Jul MON-Wed \r\n", nil), []string{"2027-01-01T00:00:00Z", "2027-07-05T09:00:00Z", "2027-07-06T09:00:00Z"}},
		"a name in capitals":                   {shareq.Cron(" @Hourly", nil), []string{"2027-01-01T00:00:00Z", "2027-01-01T01:00:00Z"}},
		"day or weekday, as in crontab":        {shareq.Cron("0 0 13 * fri", nil), []string{"2027-01-07T00:00:00Z", "2027-01-08T00:00:00Z", "2027-01-13T00:00:00Z"}},
		"seven is Sunday":                      {shareq.Cron("0 0 * * 7", nil), []string{"2027-01-01T00:00:00Z", "2027-01-03T00:00:00Z"}},
		"the last day of the month":            {shareq.Cron("0 0 L * *", nil), []string{"2027-02-01T00:00:00Z", "2027-02-28T00:00:00Z"}},
		"the second Tuesday":                   {shareq.Cron("0 0 * * TUE#2", nil), []string{"2027-01-01T00:00:00Z", "2027-01-12T00:00:00Z"}},
		"a leap day eight years on":            {shareq.Cron("0 0 29 2 *", newYork), []string{"2096-03-01T00:00:00Z", "2104-02-29T00:00:00-05:00"}},
		"an interval, from any start":          {shareq.Every(15 * time.Minute), []string{"2027-01-01T10:07:31+05:45", "2027-01-01T04:30:00Z", "2027-01-01T04:45:00Z"}},
	} {
		t.Run(name, func(t *testing.T) {
			next := nextOf(t, c.when)
			tick, _ := time.Parse(time.RFC3339, c.ticks[0])
			for _, want := range c.ticks[1:] {
				if tick = next(tick); tick.Format(time.RFC3339) != want {
					t.Fatalf("got %v, want %s", tick.Format(time.RFC3339), want)
				}
			}
		})
	}
}

// Workers ask from different moments, and must arrive at the same ticks.
func TestTicksDoNotDependOnWhenOneAsks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		zone := zoneNamed(t, rapid.SampledFrom(changingZones).Draw(t, "zone"))
		expr := rapid.SampledFrom([]string{"30 1 * * *", "30 2 * * *", "*/20 0-3 * * *", "45 * * * *", "0 */2 * * *", "0 0 * * *"}).Draw(t, "expr")
		next := nextOf(t, shareq.Cron(expr, zone))
		change, _ := time.Date(2027, rapid.SampledFrom([]time.Month{6, 12}).Draw(t, "month"), 1, 0, 0, 0, 0, zone).ZoneBounds()
		ticks := []time.Time{change.Add(-30 * time.Hour)}
		for last := ticks[0]; last.Before(change.Add(5 * time.Hour)); ticks = append(ticks, last) {
			last = next(last)
		}
		for minutes := -180; minutes <= 180; minutes += 5 {
			asked := change.Add(time.Duration(minutes) * time.Minute)
			want := ticks[slices.IndexFunc(ticks, func(tick time.Time) bool { return tick.After(asked) })]
			if got := next(asked); !got.Equal(want) {
				t.Fatalf("after %v comes %v, want %v", asked, got, want)
			}
		}
	})
}

func FuzzCron(f *testing.F) {
	for _, expr := range []string{"*/5 1-3 L * *", "@weekly", "0 0 * * fri#l", "0 0 30 2 *", "0 0 15w * ?", ", , , , ,", "0 , * * *"} {
		f.Add(expr)
	}
	zone, task := zoneNamed(f, "Europe/Berlin"), shareq.NewTask[struct{}]("tick")
	f.Fuzz(func(t *testing.T, expr string) {
		mux, now := shareq.NewMux(), time.Now()
		if task.Schedule(mux, "tick", shareq.Cron(expr, zone), struct{}{}) != nil {
			return
		}
		if tick := shareq.Cron(expr, zone).Next(now); !tick.After(now) {
			t.Errorf("%q was accepted, and its next tick is %v", expr, tick)
		}
	})
}
