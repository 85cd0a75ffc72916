package shareq_test

import (
	"strings"
	"testing"

	"github.com/shareq-go/shareq"
)

func TestALiteralJobKeepsItsCheckpoint(t *testing.T) {
	job, row := shareq.Job[int]{Args: 1}, -1
	if found, err := job.Restore(&row); found || err != nil || row != -1 {
		t.Fatalf("before any: found %t, row %d, error %v", found, row, err)
	}
	for _, want := range []int{7, 0} {
		if err := job.Checkpoint(t.Context(), want); err != nil {
			t.Fatal(err)
		}
		handlers := job
		if found, err := handlers.Restore(&row); !found || err != nil || row != want {
			t.Errorf("found %t, row %d, error %v; want row %d", found, row, err, want)
		}
	}
	if found, err := job.Restore(new(string)); found || err == nil {
		t.Errorf("into another type: found %t, error %v", found, err)
	}
}

func TestACheckpointThatCannotBeStoredLeavesTheLast(t *testing.T) {
	const limit = 64 << 10
	var job shareq.Job[int]
	largest := strings.Repeat("x", limit-len(`""`))
	if err := job.Checkpoint(t.Context(), largest); err != nil {
		t.Fatal(err)
	}
	for want, err := range map[string]error{
		"over the limit of 65536": job.Checkpoint(t.Context(), largest+"x"),
		"unsupported type":        job.Checkpoint(t.Context(), func() {}),
		"only unexported fields":  job.Checkpoint(t.Context(), struct{ row int }{7}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	var kept string
	if _, err := job.Restore(&kept); err != nil || kept != largest {
		t.Errorf("%d bytes are kept: %v", len(kept), err)
	}
}
