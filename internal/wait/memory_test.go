package wait

import (
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

// BenchmarkFinished measures what an owner keeps of each batch and each unique key whose jobs have all ended.
func BenchmarkFinished(b *testing.B) {
	const gates = 50_000
	unique := rule.Rule{ID: rule.ID{Type: rule.Unique, Name: "task"}, Limit: 1, Period: time.Hour}
	for name, r := range map[string]rule.Rule{"batch": BatchRule(), "unique": unique} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				before, m := liveBytes(), New(Config{Topic: Gates})
				for n := range gates {
					end := gateHead{form: formEnd, rule: r, at: time.Now().UnixMicro(), after: notMoved, key: "key-" + strconv.Itoa(n)}
					key := recordKey(entryPrefix, wire.EntryKey{Gate: gateID(r.ID, end.key)})
					m.Apply(&kgo.Record{Key: key, Value: end.append(nil), Offset: int64(n)})
				}
				b.ReportMetric(float64(liveBytes()-before)/gates, "bytes/gate")
				runtime.KeepAlive(m)
			}
		})
	}
}

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
