package status

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func FuzzDecode(f *testing.F) {
	f.Add("succeeded mail/0/7,id,1700000000000 job 7", `{"kind":"k","runs":1,"attempts":[{"number":1}],"result":{"a":[1]}}`, "1800000000")
	f.Fuzz(func(t *testing.T, key, value, expires string) {
		first, err := Decode(&kgo.Record{Key: []byte(key), Value: []byte(value), Headers: []kgo.RecordHeader{{Key: headerExpires, Value: []byte(expires)}}})
		if err != nil {
			return
		}
		second, err := Decode(first.Stored())
		if err != nil || second.ID != first.ID || second.State != first.State || second.Birth != first.Birth || second.Runs != first.Runs {
			t.Errorf("%+v is written and read as %+v: %v", first, second, err)
		}
	})
}

// A history comes from a header, and the worker goes on with whatever that has.
func FuzzParseHistory(f *testing.F) {
	f.Add(`{"runs":30,"attempts":[{"number":1,"worker":"w","started_at":"2030-01-02T15:04:05+01:00"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		h := ParseHistory(text)
		h.Start(7, "worker", time.Unix(1, 0))
		h.End("failed", text, time.Unix(2, 0))
		kept := ParseHistory(h.String()).Attempts
		if len(kept) == 0 || len(kept) > MaxAttempts || kept[len(kept)-1].Number != 7 {
			t.Errorf("after %q and one more run, the attempts are %+v", text, kept)
		}
	})
}
