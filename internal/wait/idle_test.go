package wait

import (
	"math/rand/v2"
	"testing"

	"github.com/shareq-go/shareq/internal/rule"
)

func TestTheTableOfIdleGatesAgreesWithAMapAndGivesItsMemoryBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var table idleGates
	want := map[[12]byte]int64{}
	typeOf := func(at int64) rule.Type { return rule.Type(at % 5) }
	take := func(id [12]byte) {
		g, of, found := table.take(id)
		if at, has := want[id]; found != has || (has && (g.id != id || g.at != at || of != typeOf(at))) {
			t.Fatalf("gate %x is %+v of type %d, found: %t; want %d, %t", id, g, of, found, at, has)
		}
		delete(want, id)
	}
	for step := range int64(200_000) {
		keys := 1 + int(step)/10
		n := random.IntN(keys)
		id := [12]byte{byte(n), byte(n >> 8)}
		if take(id); random.IntN(3) > 0 {
			table.add(idleGate{id: id, at: step}, typeOf(step))
			want[id] = step
		}
	}
	listed := 0
	for g := range table.all() {
		if listed++; want[g.id] != g.at {
			t.Fatalf("the table lists %+v", g)
		}
	}
	if listed != len(want) {
		t.Errorf("it lists %d of %d", listed, len(want))
	}
	for id := range want {
		take(id)
	}
	if len(table.pages) > 1 || len(table.byID.slots) > shrinkFrom {
		t.Errorf("the empty table has %d pages and %d slots", len(table.pages), len(table.byID.slots))
	}
}
