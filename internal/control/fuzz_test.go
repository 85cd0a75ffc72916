package control

import "testing"

// A pause is ended by a tombstone under its match's text, which must so lead back to the same match.
func FuzzParseMatch(f *testing.F) {
	for _, text := range []string{`{}`, `{"id":"a","header":{"tenant":"<acme>"}}`, `{"later":1}`, `null`} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, ok := parseMatch(data)
		if !ok {
			return
		}
		if again, ok := parseMatch([]byte(m.String())); !ok || again.String() != m.String() || again.All() != m.All() {
			t.Errorf("%q reads as %v, and that as %v", data, m, again)
		}
	})
}
