package display

import (
	"strings"
	"testing"
)

func FuzzParseDuration(f *testing.F) {
	for _, text := range []string{"90s", "1d12h", " 7 D ", "65535d2562047h", "-1s", "1d-0s", ""} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := ParseDuration(text)
		if err != nil {
			return
		}
		for _, same := range []string{d.String(), " " + strings.ToUpper(d.String()) + "\r\n"} {
			// A capital µ is Greek, which Go reads too.
			if again, err := ParseDuration(same); err != nil || again != d {
				t.Errorf("%q is %v, but %q is %v: %v", text, d, same, again, err)
			}
		}
	})
}
