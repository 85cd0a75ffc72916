package calendar

import (
	"slices"
	"strconv"
	"strings"
)

var weekdayNames = []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}

// listWrappedWeekdays rewrites as a list each range with a step that passes the end of the
// week. The cron package has Sunday as both 7 and 0, so it steps through eight days.
// The field must be valid and in lower case.
func listWrappedWeekdays(field string) string {
	var items []string
	for item := range strings.SplitSeq(field, ",") {
		days, stepText, hasStep := strings.Cut(item, "/")
		from, to, isRange := strings.Cut(days, "-")
		first, last := weekdayNumber(from), weekdayNumber(to)
		if !hasStep || !isRange || first <= last {
			items = append(items, item)
			continue
		}
		step, _ := strconv.Atoi(stepText)
		for day := first; day <= last+7; day += step {
			items = append(items, weekdayNames[day%7])
		}
	}
	return strings.Join(items, ",")
}

func weekdayNumber(text string) int {
	if number := slices.Index(weekdayNames, text); number >= 0 {
		return number
	}
	number, _ := strconv.Atoi(text)
	return number
}
