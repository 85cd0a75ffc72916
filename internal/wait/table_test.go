package wait

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestATableAgreesWithAMapAndShrinks(t *testing.T) {
	const ids = 8 * shrinkFrom
	idOf := func(ref int) [12]byte { return [12]byte{byte(ref % ids), byte(ref % ids >> 8), byte(ref % ids >> 16)} }
	random, want := rand.New(rand.NewPCG(1, 2)), map[[12]byte]int{}
	var got table[int]
	for step := range 12 * ids {
		ref := 1 + random.IntN(3*ids)
		id, isFilling := idOf(ref), step < 4*ids
		if got.get(id, idOf) != want[id] {
			t.Fatalf("at step %d it has %d, want %d", step, got.get(id, idOf), want[id])
		}
		if isFilling && random.IntN(4) > 0 {
			got.put(ref, idOf)
			want[id] = ref
		} else if want[id] != 0 {
			got.remove(id, idOf)
			delete(want, id)
		}
	}
	if all := slices.Collect(got.all); len(all) != len(want) || len(got.slots) > shrinkFrom {
		t.Errorf("it has %d references in %d slots, want %d", len(all), len(got.slots), len(want))
	}
}
