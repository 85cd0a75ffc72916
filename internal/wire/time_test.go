package wire_test

import (
	"testing"
	"time"

	"github.com/shareq-go/shareq/internal/wire"
)

func TestTimesAsCommonToolsWriteThem(t *testing.T) {
	want := time.Date(2030, 5, 6, 10, 30, 0, 0, time.UTC)
	for tool, text := range map[string]string{
		"date +%FT%T%z":          "2030-05-06T10:30:00+0000",
		"Python's %f%z":          "2030-05-06T16:00:00.000000+0530",
		"west of Greenwich":      "2030-05-06t07:00:00-0330\r\n",
		"PostgreSQL":             "2030-05-06 12:30:00+02",
		"git and Ruby":           "2030-05-06 12:30:00 +0200",
		"Ruby in UTC":            "2030-05-06 10:30:00 UTC",
		"Go's String":            "2030-05-06 12:30:00 +0200 CEST",
		"Java's OffsetDateTime":  "2030-05-06T10:30Z",
		"Java's ZonedDateTime":   "2030-05-06T12:30+02:00[Europe/Paris]",
		"date -Ins":              "2030-05-06T10:30:00,000000000+00:00",
		"ISO 8601's basic style": "20300506T103000Z",
	} {
		if got, err := wire.ParseTime([]byte(text)); err != nil || !got.Equal(want) {
			t.Errorf("%s: %q is %v, %v", tool, text, got, err)
		}
	}
}

func TestATimeThatNamesNoOneMomentIsRefused(t *testing.T) {
	for _, text := range []string{
		"2030-05-06T10:30:00", "2030-05-06 10:30:00 CST", "2030-05-06T10:30[Europe/Paris]", "2030-05-06T10:30:00+530",
		"2030-05-06T10:30:00+2500", "2030-02-30T10:30:00+0000", "2030-05-06T10:30:00 GMT+2", "9999-12-31T23:30:00-0100",
	} {
		if got, err := wire.ParseTime([]byte(text)); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}
