package display

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shareq-go/shareq"
)

// ParseSchedule reads a cron expression, or an interval with or without "every" before it. The zone may be blank, for UTC.
func ParseSchedule(when, zone string) (none shareq.Schedule, err error) {
	when, zone = strings.TrimSpace(when), strings.TrimSpace(zone)
	text, isInterval := strings.CutPrefix(strings.TrimPrefix(strings.ToLower(when), "@"), "every")
	interval, err := ParseDuration(text)
	switch {
	case isInterval && err != nil:
		return none, err
	case err == nil && interval == 0:
		return none, errors.New("an interval must be at least a second")
	case err == nil && zone != "" && !strings.EqualFold(zone, "UTC"):
		return none, errors.New("an interval counts from midnight in UTC, and takes no zone; use a cron expression")
	case err == nil:
		return shareq.Every(interval), nil
	}
	if strings.EqualFold(zone, "UTC") {
		zone = "UTC"
	}
	location, err := time.LoadLocation(zone)
	if err != nil {
		return none, fmt.Errorf("%.60q is not a time zone such as Europe/Berlin; its capitals count", zone)
	}
	return shareq.Cron(when, location), nil
}
