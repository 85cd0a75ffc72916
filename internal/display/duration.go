package display

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// ParseDuration reads Go's durations, and days before them, as in 1d12h. None is negative.
func ParseDuration(text string) (time.Duration, error) {
	const day = 24 * time.Hour
	bad := fmt.Errorf("%.40q is not a duration with a unit, such as 90s, 1h30m or 7d", text)
	rest := strings.ToLower(strings.Join(strings.Fields(text), ""))
	var total time.Duration
	if before, after, ok := strings.Cut(rest, "d"); ok {
		days, err := strconv.ParseUint(before, 10, 16)
		if total, rest = time.Duration(days)*day, after; err != nil {
			return 0, bad
		}
		if rest == "" {
			return total, nil
		}
	}
	more, err := time.ParseDuration(rest)
	if err != nil || more < 0 || more > math.MaxInt64-total {
		return 0, bad
	}
	return total + more, nil
}
