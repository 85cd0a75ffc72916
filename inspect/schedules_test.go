package inspect

import (
	"encoding/binary"
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
)

// storeTicks writes a schedule's last tick, and the next if it is given, in the stored format.
func (r *rig) storeTicks(name string, ticks ...time.Time) {
	value := []byte("sqt\x01t")
	for _, tick := range ticks {
		value = append(binary.BigEndian.AppendUint64(value, uint64(tick.Unix())), 0, 0, 0, 0)
	}
	r.kafka.Produce(&kgo.Record{Topic: r.queue.Names.Timers, Key: []byte("periodic/" + name), Value: value})
}

func TestScheduleStates(t *testing.T) {
	r := readyRig(t)
	now := time.Now().Truncate(time.Second)
	past, future := now.Add(-time.Hour), now.Add(time.Hour)
	r.storeTicks("a", past, future)
	r.storeTicks("b", past.Add(-time.Hour), past)
	r.storeTicks("c", future, future.Add(time.Hour))
	r.storeTicks("d", past)
	got, err := r.Schedules(t.Context())
	must(t, err)
	want := []Schedule{
		{Name: "a", State: ScheduleOnTime, Last: past, Next: future},
		{Name: "b", State: ScheduleOverdue, Last: past.Add(-time.Hour), Next: past},
		{Name: "c", State: ScheduleAhead, Last: future, Next: future.Add(time.Hour)},
		{Name: "d", State: ScheduleOverdue, Last: past},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("schedules (-want +got):\n%s", diff)
	}
	r.wantOnlyWarning("timers", `the last tick of schedule "c"`)
	if _, err := r.RunScheduleNow(t.Context(), "e"); !errors.Is(err, ErrUnknownSchedule) {
		t.Errorf("an unknown name gave %v", err)
	}
}
