package cli

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
)

// printableJSON escapes what encoding/json lets through, and keeps the value the same.
func printableJSON(text string) string {
	risky := func(r rune) bool { return r > '~' && !strconv.IsGraphic(r) }
	if !strings.ContainsFunc(text, risky) {
		return text
	}
	var safe strings.Builder
	for _, r := range text {
		if !risky(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	return safe.String()
}

func count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// formatTime writes a form that the time flags read back.
func formatTime(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.UTC().Format(time.RFC3339)
}

// formatMoment writes a time, and how far that is from now.
func formatMoment(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return formatTime(t) + " (" + formatFromNow(time.Until(t)) + ")"
}

// formatFromNow writes a distance in its two largest units, as in "in 2d23h" or "5m10s ago".
func formatFromNow(d time.Duration) string {
	const day = 24 * time.Hour
	var text string
	switch size := d.Abs().Round(time.Second); {
	case size >= day:
		size = size.Round(time.Hour)
		text = fmt.Sprintf("%dd%dh", size/day, size%day/time.Hour)
	case size >= time.Hour:
		text = strings.TrimSuffix(size.Round(time.Minute).String(), "0s")
	default:
		text = size.String()
	}
	if d < 0 {
		return text + " ago"
	}
	return "in " + text
}
