package partlog

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestStateHasEveryWriteThatWasConfirmedBefore(t *testing.T) {
	t.Parallel()
	f := newFixture(t, kafkatest.Start(t))
	f.put("old", "1")
	_, state := f.own()
	for i := range 20 {
		f.put("new", strconv.Itoa(i))
		f.want(state, "map[new:"+strconv.Itoa(i)+" old:1]", 0)
	}
}

func TestReaderStartsAgainOnlyAfterAGapThatMayHideATombstone(t *testing.T) {
	for name, c := range map[string]struct {
		idle, away time.Duration
		compact    bool
		resets     int
	}{
		"long gap":           {away: 2 * time.Minute, compact: true, resets: 1},
		"short gap":          {idle: 2 * time.Minute, away: 5 * time.Second, compact: true},
		"nothing is missing": {away: 2 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(_ *testing.T, f *fixture) {
				f.put("kept", "1")
				f.put("deleted", "1")
				_, state := f.own()
				f.want(state, "map[deleted:1 kept:1]", 0)
				time.Sleep(c.idle)

				outage := f.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.KafkaStorageError, Count: -1})
				f.put("deleted", "2")
				f.put("deleted", "")
				f.put("last", "1")
				time.Sleep(c.away)
				if c.compact {
					f.Fake.Compact()
				}
				outage.Remove()
				f.want(state, "map[kept:1 last:1]", c.resets)
			}, "delete.retention.ms=60000")
		})
	}
}

func TestReaderFollowsTheStartOfTheLog(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		deleteBefore := func(offset int64) {
			var before kadm.Offsets
			before.AddOffset(f.cfg.Topic, 0, offset, -1)
			_, err := f.Admin.DeleteRecords(t.Context(), before)
			must(t, err)
		}
		f.put("a", "1")
		f.put("b", "1")
		deleteBefore(1)
		_, state := f.own()
		f.want(state, "map[b:1]", 0)

		outage := f.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.KafkaStorageError, Count: -1})
		f.put("b", "")
		f.put("c", "1")
		deleteBefore(3)
		outage.Remove()
		f.want(state, "map[c:1]", 1)
	})
}

func TestReaderLeavesAFormerLeader(t *testing.T) {
	kafkatest.WithEachFormerLeader(t, func(t *testing.T, c *kafkatest.Cluster, informed bool) {
		f := newFixture(t, c)
		former := f.FreezeLeader(f.cfg.Topic, informed)
		_, state := f.own()
		kafkatest.Receive(t, "a fetch", former.Asked)
		former.Replace()
		f.put("new", "1")
		f.want(state, "map[new:1]", 0)
	})
}

func TestReaderDoesNotTrustAFormerLeaderWhileItCannotFindTheNewOne(t *testing.T) {
	t.Parallel()
	f := newFixture(t, kafkatest.StartFake(t))
	f.cfg.Control = f.NewClient()
	former := f.FreezeLeader(f.cfg.Topic, true)
	owner, _ := f.own()
	kafkatest.Receive(t, "a fetch", former.Asked)
	f.cfg.Control.Close() // through which the owner looks for leaders
	former.Replace()
	kafkatest.Eventually(t, "the owner shows the trouble", func() bool { return errors.Is(owner.Problem(), kerr.FencedLeaderEpoch) })
}
