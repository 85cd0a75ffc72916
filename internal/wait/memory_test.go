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

// BenchmarkWaiting reports what a machine keeps for each of 100,000 waits.
func BenchmarkWaiting(b *testing.B) {
	const waits = 100_000
	for _, c := range []struct {
		name  string
		topic Topic
		add   func(s *story, number int64)
	}{
		{"job of one tenant", Gates, func(s *story, number int64) { s.enter(rule.Fairness(), "acme", number) }},
		{"tenant with one job", Gates, func(s *story, number int64) { s.enter(rule.Fairness(), strconv.FormatInt(number, 10), number) }},
		{"job with a cost", Gates, func(s *story, number int64) { s.enterCostly(number, 2) }},
		{"schedule", Timers, func(s *story, number int64) {
			s.feed(Definition{Name: strconv.FormatInt(number, 10), Times: hourly, At: s.now, Job: &kgo.Record{}}.Record())
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			before := liveBytes()
			s := &story{Machine: New(Config{Topic: c.topic}), now: noon}
			for number := range int64(waits) {
				c.add(s, number)
			}
			s.log = nil
			b.ReportMetric(float64(liveBytes()-before)/waits, "B/wait")
			runtime.KeepAlive(s)
		})
	}
}
