package timer

import (
	"strconv"
	"testing"
	"time"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestTimersFireOnceAndNeverEarly(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), 4)
	r.awaitPartitions(r.own(), 4)
	const n = 400
	start := time.Now()
	due := func(i int) time.Time { return start.Add(time.Duration(i) * 5 * time.Millisecond) }
	r.setEach(n, func(i int) Timer { return named(strconv.Itoa(i), due(i)) })

	perPartition := map[int32]int{}
	for _, record := range r.receive(n) {
		i, _ := strconv.Atoi(string(record.Key))
		if record.Timestamp.Before(due(i).Truncate(time.Millisecond)) {
			t.Errorf("timer %d fired %v early", i, due(i).Sub(record.Timestamp))
		}
		perPartition[record.Partition]++
	}
	r.awaitCount(Counts{})
	if keys, records := len(r.fired()), len(r.Records(r.target)); keys != n || records != n {
		t.Errorf("%d timers fired %d times, want %d once each", keys, records, n)
	}
	if len(perPartition) != 4 {
		t.Errorf("records by partition of the target: %v", perPartition)
	}
}

func TestLongWaitEndsOnTime(t *testing.T) {
	inFakeTime(t, 4, func(t *testing.T, r *rig) {
		r.own()
		due := time.Now().Add(time.Hour)
		r.set(named("a", due))
		if late := r.receiveWithin(1, 2*time.Hour)[0].Timestamp.Sub(due); late < -time.Millisecond || late > roundGap {
			t.Errorf("fired %v late", late)
		}
	})
}
