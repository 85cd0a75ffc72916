package seal

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

func FuzzParseKeys(f *testing.F) {
	f.Add("\ufeffa " + strings.Repeat("0f", secretBytes) + " # first\r\n\nb " + strings.Repeat("_", 42) + "A=\n")
	f.Add(formatMarker(time.Unix(0, 0)))
	f.Fuzz(func(t *testing.T, text string) {
		keys, err := parseKeys(text)
		if err != nil {
			return
		}
		var written strings.Builder
		for _, key := range keys {
			written.WriteString(formatKey(key, time.Unix(0, 0)))
		}
		if again, err := parseKeys(written.String()); err != nil || !reflect.DeepEqual(again, keys) {
			t.Errorf("its %d keys come back as %d: %v", len(keys), len(again), err)
		}
	})
}
