// Package display makes users' text safe and short enough to show to a person, and reads what a person types.
package display

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Printable spells out, as Go would, whatever a terminal or a browser might obey instead of
// showing it: control codes, direction marks and bytes that are not UTF-8.
func Printable(text string) string { return spellOut(text, strconv.IsGraphic) }

// PrintableLines is [Printable] for a page, in which line ends and tabs are only space.
func PrintableLines(text string) string {
	return spellOut(text, func(r rune) bool { return r == '\n' || r == '\r' || r == '\t' || strconv.IsGraphic(r) })
}

func spellOut(text string, harmless func(rune) bool) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return !harmless(r) || r == utf8.RuneError }) {
		return text
	}
	var safe strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if part := text[:size]; harmless(r) && utf8.ValidString(part) {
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
