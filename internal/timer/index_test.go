package timer

import (
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"
)

func TestIndexAgreesWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var x index
		var offset int64
		var out []slot
		model := map[keyID]slot{}
		keys, times := rapid.StringMatching("[a-h]"), rapid.Int64Range(0, 20)
		settle := func(t *rapid.T) (s slot, current bool) {
			if len(out) == 0 {
				t.Skip("nothing is taken")
			}
			s, out = out[0], out[1:]
			return s, model[s.id].offset == s.offset
		}
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				offset++
				key := []byte(keys.Draw(t, "key"))
				s := slot{id: idOf(key), offset: offset, due: times.Draw(t, "due"), lease: rapid.Bool().Draw(t, "lease")}
				x.apply(&kgo.Record{Key: key, Offset: offset, Value: encode(Timer{Due: time.UnixMicro(s.due), Lease: s.lease, Record: new(kgo.Record)})})
				model[s.id] = s
			},
			"delete": func(t *rapid.T) {
				key := []byte(keys.Draw(t, "key"))
				x.apply(&kgo.Record{Key: key})
				delete(model, idOf(key))
			},
			"take": func(t *rapid.T) {
				now := times.Draw(t, "now")
				for _, s := range x.take(now, 100) {
					if model[s.id] != s || s.due > now {
						t.Fatalf("took %+v at %d, and the model has %+v", s, now, model[s.id])
					}
					s.due, s.taken = never, true
					model[s.id], out = s, append(out, s)
				}
				for _, s := range model {
					if s.due <= now {
						t.Fatalf("left %+v at %d", s, now)
					}
				}
			},
			"put back": func(t *rapid.T) {
				s, current := settle(t)
				s.due = times.Draw(t, "at")
				if x.putBack(s, s.due); current {
					model[s.id] = s
				}
			},
			"forget": func(t *rapid.T) {
				s, current := settle(t)
				if x.forget(s); current {
					delete(model, s.id)
				}
			},
			"": func(t *rapid.T) {
				var want Counts
				for _, s := range model {
					switch {
					case s.taken || s.due <= 10:
						want.Due++
					case s.lease:
						want.Leases++
					default:
						want.Waiting++
					}
				}
				if got := x.counts(10); got != want {
					t.Fatalf("counted %+v, want %+v", got, want)
				}
			},
		})
	})
}

func TestIndexShrinksAndStillFindsItsKeys(t *testing.T) {
	var x index
	const n, left = 50_000, 100
	for i := range n {
		x.apply(&kgo.Record{Key: []byte(strconv.Itoa(i)), Offset: int64(i), Value: encode(named("", time.Unix(int64(i%97), 0)))})
	}
	for i := left; i < n; i++ {
		x.apply(&kgo.Record{Key: []byte(strconv.Itoa(i))})
	}
	for i := range left {
		if offset, ok := x.offset(idOf([]byte(strconv.Itoa(i)))); !ok || offset != int64(i) {
			t.Fatalf("key %d is at %d, %v", i, offset, ok)
		}
	}
	if cap(x.slots) > 4096 {
		t.Errorf("%d timers keep room for %d", x.Len(), cap(x.slots))
	}
}
