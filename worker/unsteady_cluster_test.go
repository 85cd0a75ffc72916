package worker_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

// awaitStart is awaitReady for a worker that may fail first.
func (w *running) awaitStart() {
	w.t.Helper()
	kafkatest.Eventually(w.t, "the worker is ready", func() bool {
		select {
		case <-w.done:
			w.t.Fatalf("Run returned %v", w.err)
		default:
		}
		return askProbe(w.Readiness()) == "ok"
	})
}

func TestAStartPassesOverABrokerThatHangsUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.cfg.Brokers = append([]string{kafkatest.HangingUp(t)}, r.Brokers[0])
	for range 3 { // a client picks its brokers at random
		w := r.start(stepMux(rejectAll))
		w.awaitStart()
		w.stop()
	}
}

func TestAStartWaitsForANewTopicOrCoordinator(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*rig) kfake.Fault{
		"queue": func(r *rig) kfake.Fault { return kfake.Fault{Topic: r.cfg.Queue, Err: kerr.UnknownTopicOrPartition} },
		"dead-letter topic": func(r *rig) kfake.Fault {
			return kfake.Fault{Topic: r.cfg.DeadLetterTopic, Err: kerr.UnknownTopicOrPartition}
		},
		"coordinator": func(*rig) kfake.Fault {
			return kfake.Fault{Keys: []kmsg.Key{kmsg.FindCoordinator}, Err: kerr.CoordinatorNotAvailable}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRigOn(t, kafkatest.StartFake(t), 1)
			r.cfg.StartAtLatest = true // which needs the coordinator before the first heartbeat
			met := r.FailAtFirst(time.Second, fault(r))
			r.start(stepMux(rejectAll)).awaitStart()
			if met.Hits() == 0 {
				t.Error("the worker did not meet the fault")
			}
		})
	}
}

func TestAWorkerDoesWithoutTheSettingsThatTheClusterRefuses(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, kafkatest.StartFake(t), 1)
	r.RefuseTopics(func(settings map[string]string) bool {
		size, _ := strconv.Atoi(settings["max.message.bytes"])
		return settings["segment.bytes"] != "" || size > 8<<20
	})
	ids := r.add("later", 1)
	var runs journal
	w := r.start(stepMux(func(_ context.Context, job stepJob) error {
		if runs.note(job) == 1 {
			return shareq.Snooze(time.Millisecond)
		}
		return nil
	}))
	w.awaitStart()
	r.drain()
	runs.want(t, ids, 1, 1)
	mustContain(t, w.log.String(), "refuses segment.bytes", "more timers to read", "has 8388608", "becomes a dead letter")
}
