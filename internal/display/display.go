// Package display makes users' text safe and short enough to show to a person.
package display

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Printable spells out, as Go would, whatever a terminal or a browser might obey instead of
// showing it: control codes, direction marks and bytes that are not UTF-8.
func Printable(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsGraphic(r) || r == utf8.RuneError }) {
		return text
	}
	var safe strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if part := text[:size]; strconv.IsGraphic(r) && utf8.ValidString(part) {
			safe.WriteString(part)
		} else {
			safe.WriteString(strings.Trim(strconv.Quote(part), `"`))
		}
		text = text[size:]
	}
	return safe.String()
}

// Clip keeps the first characters of a text, for a table's cell.
func Clip(text string, most int) string {
	for i := range text {
		if most--; most < 0 {
			return text[:i] + "…"
		}
	}
	return text
}
