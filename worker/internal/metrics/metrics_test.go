package metrics

import (
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/share"
)

// meterOneJob returns all that the metrics do for a job that has a fetch to itself.
func meterOneJob() func() {
	m := New("mail", "mail", func() Sample { return Sample{} })
	kind := m.Kind("count")
	var tally share.Tally
	tally.Confirmed[share.Accept] = 1
	return func() {
		kind.Started(time.Millisecond)
		kind.Ran(shareq.Succeeded, false, time.Millisecond)
		m.Acknowledged(tally)
	}
}

func TestMetricsAllocateNothingForAJob(t *testing.T) {
	if allocations := testing.AllocsPerRun(1000, meterOneJob()); allocations > 0 {
		t.Errorf("%v allocations for each job", allocations)
	}
}

func BenchmarkMetricsOfOneJob(b *testing.B) {
	meter := meterOneJob()
	b.ReportAllocs()
	for b.Loop() {
		meter()
	}
}
