package owner

import (
	"maps"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
	"github.com/shareq-go/shareq/internal/wire"
)

func TestScanYieldsEachLiveTimer(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), 3)
	now := time.Now()
	want := map[string]wait.Timer{"kept": named("kept", now), "replaced": named("replaced", now.Add(time.Hour))}
	r.set(want["kept"], named("replaced", now), named("deleted", now))
	r.set(want["replaced"])
	must(t, r.writer.write(t.Context(), wait.Deletion("deleted")))
	r.Produce(&kgo.Record{Topic: r.topic, Key: wait.TickKey("a"), Value: tickValue(now)})

	sameTimer := func(a, b wait.Timer) bool { return a.Due.Equal(b.Due) && sameRecord(a.Record, b.Record) }
	got := map[string]wait.Timer{}
	for entry, err := range waitlog.Timers(t.Context(), r.Client, r.topic) {
		must(t, err)
		stored, err := kafkalog.At(t.Context(), r.Client, wire.Position{Topic: r.topic, Partition: entry.Partition, Offset: entry.Offset})
		must(t, err)
		if _, twice := got[entry.Key]; twice || string(stored.Key) != entry.Key {
			t.Errorf("%s came twice, or with the position of %s", entry.Key, stored.Key)
		}
		got[entry.Key] = entry.Timer
	}
	if !maps.EqualFunc(got, want, sameTimer) || r.count() != (wait.Counts{Waiting: 1, Due: 1}) {
		t.Errorf("scanned %v and counted %+v", got, r.count())
	}
}

func TestScanFindsALeaseThatMovesUnderIt(t *testing.T) {
	inFakeTime(t, 1, func(t *testing.T, r *rig) {
		r.set(random(2<<20, time.Now())) // fills the first fetch
		r.set(named("lease", time.Now()))
		seen := 0
		for _, err := range waitlog.Timers(t.Context(), r.Client, r.topic) {
			must(t, err)
			if seen++; seen == 1 {
				r.set(named("lease", time.Now().Add(time.Minute)))
				r.set(named("new", time.Now()))
				r.Fake.Compact()
			}
		}
		if seen != 2 {
			t.Errorf("saw %d timers, want 2", seen)
		}
	})
}
