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
		var out []indexEntry
		model := map[keyID]indexEntry{}
		keys, times := rapid.StringMatching("[a-h]"), rapid.Int64Range(0, 20)
		settle := func(t *rapid.T) (e indexEntry, current bool) {
			if len(out) == 0 {
				t.Skip("nothing is taken")
			}
			e, out = out[0], out[1:]
			return e, model[e.id].offset == e.offset
		}
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				offset++
				key := []byte(keys.Draw(t, "key"))
				e := indexEntry{id: idOf(key), offset: offset, blocks: 1, due: times.Draw(t, "due"), lease: rapid.Bool().Draw(t, "lease")}
				x.apply(&kgo.Record{Key: key, Offset: offset, Value: encode(Timer{Due: time.UnixMicro(e.due), Lease: e.lease, Record: new(kgo.Record)})})
				model[e.id] = e
			},
			"delete": func(t *rapid.T) {
				key := []byte(keys.Draw(t, "key"))
				x.apply(&kgo.Record{Key: key})
				delete(model, idOf(key))
			},
			"take": func(t *rapid.T) {
				now := times.Draw(t, "now")
				for _, e := range x.take(now, 100) {
					if model[e.id] != e || e.due > now {
						t.Fatalf("took %+v at %d, and the model has %+v", e, now, model[e.id])
					}
					e.due, e.taken = never, true
					model[e.id], out = e, append(out, e)
				}
				for _, e := range model {
					if e.due <= now {
						t.Fatalf("left %+v at %d", e, now)
					}
				}
			},
			"put back": func(t *rapid.T) {
				e, current := settle(t)
				e.due = times.Draw(t, "at")
				if x.putBack(e, e.due); current {
					model[e.id] = e
				}
			},
			"forget": func(t *rapid.T) {
				e, current := settle(t)
				if x.forget(e); current {
					delete(model, e.id)
				}
			},
			"": func(t *rapid.T) {
				var want Counts
				for _, e := range model {
					switch {
					case e.taken || e.due <= 10:
						want.Due++
					case e.lease:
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
	if cap(x.entries) > 4096 {
		t.Errorf("%d timers keep room for %d", x.Len(), cap(x.entries))
	}
}
