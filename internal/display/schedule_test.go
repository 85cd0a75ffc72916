package display

import (
	"strings"
	"testing"
	"time"
)

func TestParseScheduleTakesTimesAsPeopleTypeThem(t *testing.T) {
	noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	for typed, want := range map[[2]string]time.Duration{
		{"15m", "UTC"}: 15 * time.Minute, {" Every 1h 30m ", ""}: 90 * time.Minute, {"@every 1d", " "}: 12 * time.Hour,
		{"0 13 * * *", "utc"}: time.Hour, {" 0 14 * * * ", " Europe/Berlin "}: time.Hour, {"@DAILY", ""}: 12 * time.Hour,
	} {
		if when, err := ParseSchedule(typed[0], typed[1]); err != nil || when.Next(noon).Sub(noon) != want {
			t.Errorf("%q ticks at %v: %v", typed, when.Next(noon), err)
		}
	}
	for typed, want := range map[[2]string]string{
		{"every day", ""}: "not a duration", {"1h", "Europe/Berlin"}: "takes no zone", {"@daily", "Berlin"}: "not a time zone", {"0s", ""}: "at least",
	} {
		if _, err := ParseSchedule(typed[0], typed[1]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v", typed, err)
		}
	}
}

func TestParseNumberTakesGroupedDigitsAndNoFraction(t *testing.T) {
	for typed, want := range map[string]int{" 50000\r\n": 50_000, "50,000": 50_000, "1_000_000": 1_000_000, "50 000": 50_000, "1,5": 0, "1.000": 0, "": 0} {
		if got, err := ParseNumber(typed); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q is %d: %v", typed, got, err)
		}
	}
}
