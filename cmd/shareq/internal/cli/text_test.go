package cli

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/shareq-go/shareq/internal/display"
)

func FuzzPrintable(f *testing.F) {
	for _, seed := range []string{"", `a "b" \c`, "\x1b[2J\n\t", "\x7f\u009b\u202e", "\xff\x9b\ufffd", "\U000e0041", "naïve 日本語 🙂"} {
		f.Add(seed)
	}
	unsafe := func(text string) bool {
		return !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) })
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got := display.Printable(text); unsafe(got) || !unsafe(text) && got != text {
			t.Errorf("display.Printable(%q) = %q", text, got)
		}
		encoded, _ := json.Marshal(text)
		escaped := printableJSON(string(encoded))
		var decoded string
		if err := json.Unmarshal([]byte(escaped), &decoded); err != nil || unsafe(escaped) || utf8.ValidString(text) && decoded != text {
			t.Errorf("%q became %q, which reads as %q, %v", text, escaped, decoded, err)
		}
	})
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{"90s": 90 * time.Second, "1H 30m": 90 * time.Minute, "7d": 168 * time.Hour, "1d12h": 36 * time.Hour, "0": 0} {
		if got, err := display.ParseDuration(text); err != nil || got != want {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "90", "-1h", "1d-1h", "1.5d", "d", "1h2d", "99999999d", "65535d2000000h"} {
		if got, err := display.ParseDuration(text); err == nil {
			t.Errorf("%q gives %v", text, got)
		}
	}
}

func TestParseMoment(t *testing.T) {
	want := time.Date(2030, 1, 2, 0, 0, 0, 0, time.UTC)
	for _, text := range []string{"2030-01-02", " 2030-01-02t00:00:00z", "2030-01-02 01:00:00+01:00"} {
		if got, err := parseMoment(text, -1); err != nil || !got.Equal(want) {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "01/02/2030", "2030-01-02 00:00:00"} {
		if got, err := parseMoment(text, -1); err == nil {
			t.Errorf("%q gives %v", text, got)
		}
	}
}
