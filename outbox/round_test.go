package outbox

import (
	"database/sql"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestATopicWithARoundOfUnansweredRowsIsPassedOverWhole(t *testing.T) {
	key := func(hash int64) sql.Null[int64] { return sql.Null[int64]{V: hash, Valid: true} }
	skip := skipped{keys: map[int64]bool{}}
	skip.addUnanswered(append(slices.Repeat([]row{{topic: "many", keyHash: key(1)}}, roundRows),
		row{topic: "large", keyHash: key(2), size: roundBytes},
		row{topic: "few", keyHash: key(3)},
		row{topic: "few", id: 4},
	))
	slices.Sort(skip.topics)
	want := skipped{topics: []string{"large", "many"}, keys: map[int64]bool{3: true}, ids: []int64{4}}
	if diff := cmp.Diff(want, skip, cmp.AllowUnexported(skipped{})); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}
