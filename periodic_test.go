package shareq_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/registry"
)

func TestScheduleRegistersTheEncodedJob(t *testing.T) {
	mux := shareq.NewMux()
	name := strings.Repeat("n", 234)
	if err := shareq.NewTask[[]int]("sum").Schedule(mux, " "+name+"\n", shareq.Every(time.Minute), []int{1, 2}); err != nil {
		t.Fatal(err)
	}
	got := registry.Of(mux).Schedules
	if len(got) != 1 || got[0].Name != name || got[0].Kind != "sum" || string(got[0].Value) != "[1,2]" {
		t.Errorf("registered %+v", got)
	}
}

func TestScheduleRefusesBadInput(t *testing.T) {
	hourly := shareq.Every(time.Hour)
	for _, c := range []struct {
		name string
		when shareq.Schedule
		args float64
		want string
	}{
		{" taken", hourly, 0, "the name is taken"},
		{" ", hourly, 0, "1 to 234 bytes"},
		{strings.Repeat("n", 235), hourly, 0, "1 to 234 bytes"},
		{"a\x1b[0m", hourly, 0, "control characters"},
		{"a\xff", hourly, 0, "UTF-8"},
		{"a", hourly, math.NaN(), "encode the arguments"},
		{"a", shareq.Schedule{}, 0, "use Cron or Every"},
		{"a", shareq.Every(0), 0, "whole number of seconds"},
		{"a", shareq.Every(-time.Hour), 0, "whole number of seconds"},
		{"a", shareq.Every(1500 * time.Millisecond), 0, "whole number of seconds"},
		{"a", shareq.Cron("", nil), 0, "empty"},
		{"a", shareq.Cron(", * * * *", nil), 0, "a field is empty"},
		{"a", shareq.Cron("61 * * * *", nil), 0, "61"},
		{"a", shareq.Cron("0 0 9 * * *", nil), 0, "5 fields"},
		{"a", shareq.Cron("0 0 30 2 *", nil), 0, "no date matches"},
		{"a", shareq.Cron("@every 5m", nil), 0, "use Every"},
		{"a", shareq.Cron("CRON_TZ=Asia/Tokyo 0 9 * * *", nil), 0, "second argument"},
	} {
		mux, task := shareq.NewMux(), shareq.NewTask[float64]("number")
		if err := task.Schedule(mux, "taken", hourly, 0); err != nil {
			t.Fatal(err)
		}
		if err := task.Schedule(mux, c.name, c.when, c.args); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error with %q", err, c.want)
		}
		if len(registry.Of(mux).Schedules) != 1 {
			t.Errorf("registered in spite of %q", c.want)
		}
	}
}
