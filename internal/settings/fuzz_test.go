package settings

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

func FuzzQueues(f *testing.F) {
	f.Add("urgent:priority=1, mail:Weight = 3:max-slots=20;events:ordered /^tenant-/:ordered=no")
	f.Fuzz(func(t *testing.T, text string) {
		var first, second Queues
		if first.UnmarshalText([]byte(text)) != nil {
			return
		}
		if err := second.UnmarshalText([]byte(spell(first))); err != nil || spell(second) != spell(first) {
			t.Errorf("%q reads as %q, and that as %q: %v", text, spell(first), spell(second), err)
		}
	})
}

func spell(queues Queues) string {
	var text strings.Builder
	for _, q := range queues {
		if q.Pattern != nil {
			q.Name = "/" + q.Pattern.String() + "/"
		}
		fmt.Fprintf(&text, "%s:priority=%d:ordered=%v", q.Name, q.Priority, q.Ordered)
		if q.Weight != 0 {
			fmt.Fprintf(&text, ":weight=%d", q.Weight)
		}
		if q.MaxSlots != 0 {
			fmt.Fprintf(&text, ":max_slots=%d", q.MaxSlots)
		}
		text.WriteString(",")
	}
	return text.String()
}

func FuzzParseBytes(f *testing.F) {
	for _, text := range []string{"64MiB", "1.5 g", "9223372036854775807", "0"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		size, err := ParseBytes(text)
		if again, _ := ParseBytes(strconv.Itoa(int(size))); err == nil && (size < 0 || again != size) {
			t.Errorf("%q is %d bytes, and that is %d", text, size, again)
		}
	})
}

// SASL separates extensions with the byte 1, so a value with one could add a token of its own.
func FuzzParseExtensions(f *testing.F) {
	f.Add("logicalCluster=lkc-1, identityPoolId='pool-1,pool-2'\n")
	f.Add("a=b\x01auth=c")
	f.Fuzz(func(t *testing.T, text string) {
		extensions, _ := parseExtensions(text)
		for name, value := range extensions {
			if name == "" || name == "auth" || strings.Contains(name+value, "\x01") {
				t.Errorf("%q has the extension %q=%q", text, name, value)
			}
		}
	})
}
