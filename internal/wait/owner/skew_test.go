package owner

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wait"
)

// leaveTick writes what an owner with another clock has left of the schedule of [every].
func (r *rig) leaveTick(tick time.Time) {
	r.Produce(&kgo.Record{Topic: r.topic, Key: wait.TickKey("sweep"), Value: tickValue(tick)})
}

func TestTicksGoOnAfterOneFromAClockThatWasAhead(t *testing.T) {
	kafkatest.Run(t, func(t *testing.T, c *kafkatest.Cluster) {
		r := newRig(t, c, 1)
		r.leaveTick(time.Now().Add(30 * time.Minute).Truncate(2 * time.Second))
		var log strings.Builder
		owner := r.own(scheduling(every(2*time.Second)), func(cfg *Config) { cfg.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
		r.receive(2)
		if owner.stop(); !strings.Contains(log.String(), "check the workers' clocks") {
			t.Errorf("the log is:\n%s", log.String())
		}
	})
}

// Fake time begins at midnight.
func TestATickThatFiredEarlyIsNotFiredAgain(t *testing.T) {
	inFakeTime(t, 1, func(_ *testing.T, r *rig) {
		r.leaveTick(time.Now().Add(2 * time.Minute))
		r.own(scheduling(every(time.Minute)))
		time.Sleep(210 * time.Second)
		r.wantTicks("00:01:00", "00:03:00")
	})
}

func TestAMissedTickFiresAlthoughAnEarlierOwnersClockWasAhead(t *testing.T) {
	inFakeTime(t, 1, func(_ *testing.T, r *rig) {
		r.leaveTick(time.Now().Add(time.Hour))
		first := r.own(scheduling(every(time.Minute)))
		time.Sleep(90 * time.Second)
		first.stop()
		time.Sleep(time.Minute)
		r.own(scheduling(every(time.Minute)))
		time.Sleep(20 * time.Second)
		r.wantTicks("00:01:00", "00:02:00")
	})
}
