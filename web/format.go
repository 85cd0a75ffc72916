package web

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html/template"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
)

// maxShownRunes is how much of one value a page shows.
const maxShownRunes = 64 << 10

var formats = template.FuncMap{
	"link":     link,
	"number":   display.Number[int64],
	"tally":    display.Number[int],
	"count":    display.Count[int64],
	"countOf":  display.Count[int],
	"duration": duration,
	"since":    func(t time.Time) string { return duration(time.Since(t)) },
	"fromNow":  fromNow,
	"sentence": sentence,
	"typed":    typed,
	"pretty":   pretty,
	"clip":     func(most int, text string) string { return display.Clip(text, most) },
	"text":     func(b []byte) string { return string(b) },
	"unknown":  explainUnknown,
	"now":      time.Now,
	"severity": func(s inspect.Severity) tone { return toneOfSeverity[s] },
	"tone":     func(state inspect.JobState) tone { return toneOfState[state] },
}

var toneOfState = map[inspect.JobState]tone{
	inspect.JobRunning: toneBusy, inspect.JobSucceeded: toneGood, inspect.JobDead: toneBad, inspect.JobRetrying: toneWarning, inspect.JobPaused: toneWarning,
}

// amount gives a small figure one decimal.
func amount(value float64) string {
	if value < 10 {
		return strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0")
	}
	return display.Number(int64(math.Round(value)))
}

// duration writes the two largest units, with spaces that do not break.
func duration(d time.Duration) string {
	const day = 24 * time.Hour
	var text string
	switch s := d.Round(time.Second); {
	case d < 0:
		text = "?"
	case d < time.Second:
		text = fmt.Sprintf("%d ms", d.Milliseconds())
	case s < time.Minute:
		text = fmt.Sprintf("%d s", s/time.Second)
	case s < time.Hour:
		text = fmt.Sprintf("%d min %d s", s/time.Minute, s%time.Minute/time.Second)
	case s < day:
		text = fmt.Sprintf("%d h %d min", s/time.Hour, s%time.Hour/time.Minute)
	default:
		text = fmt.Sprintf("%s d %d h", display.Number(int64(s/day)), s%day/time.Hour)
	}
	text, _, _ = strings.Cut(text, " 0 ")
	return strings.ReplaceAll(text, " ", "\u00a0")
}

func fromNow(t time.Time) string {
	switch d := time.Until(t); {
	case d >= time.Second:
		return "in " + duration(d)
	case d > -time.Second:
		return "now"
	default:
		return duration(d.Abs()) + " ago"
	}
}

// sentence gives an error's text a capital and a full stop.
func sentence(text string) string {
	if text == "" {
		return ""
	}
	return strings.TrimSuffix(sentenceCase(text), ".") + "."
}

func sentenceCase(text string) string {
	if text != "" && 'a' <= text[0] && text[0] <= 'z' {
		return strings.ToUpper(text[:1]) + text[1:]
	}
	return text
}

// typed is for a form's field, which must send back what it was given. It writes invisible characters
// as references, so that they are not spelled out.
func typed(text string) template.HTML {
	var escaped strings.Builder
	for _, r := range text {
		if strconv.IsGraphic(r) && !strings.ContainsRune(`<>&"'`, r) {
			escaped.WriteRune(r)
		} else {
			fmt.Fprintf(&escaped, "&#%d;", r)
		}
	}
	return template.HTML(escaped.String())
}

// pretty indents a value that is JSON, unless it is so large or deep that this would blow it up.
func pretty(value []byte) string {
	var indented bytes.Buffer
	if opened := bytes.Count(value, []byte("[")) + bytes.Count(value, []byte("{")); len(value) < maxShownRunes && opened*len(value) < 16<<20 && json.Indent(&indented, value, "", "  ") == nil {
		value = indented.Bytes()
	}
	return display.Clip(string(value), maxShownRunes)
}
