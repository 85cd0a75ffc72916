package worker_test

import (
	"context"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

func (w *running) awaitUnready(reason string) {
	w.t.Helper()
	kafkatest.Eventually(w.t, "readiness fails with "+reason, func() bool {
		answer := askProbe(w.Readiness())
		return strings.HasPrefix(answer, "503") && strings.Contains(answer, reason)
	})
}

func TestTheProbesFollowAWorkersLife(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.Concurrency = 1
		var runs journal
		gate := make(chan struct{})
		mux := slowMux(&runs, gate)
		unstarted, err := worker.New(r.cfg, mux)
		kafkatest.Must(t, err)
		mustContain(t, askProbe(unstarted.Readiness()), "503", "starting")
		mustContain(t, askProbe(unstarted.Liveness()), "ok")

		r.add("slow", 1)
		w := r.start(mux)
		runs.await(t, 1)
		w.awaitReady() // though it is full
		w.scrape().want(t, series{"shareq_worker_ready": 1, "shareq_slots_busy": 1})

		w.cancel()
		w.awaitUnready("shutting down")
		if answer := askProbe(w.Liveness()); answer != "ok" {
			t.Errorf("a draining worker would be killed: %s", answer)
		}
		close(gate)
		w.stop()
		mustContain(t, askProbe(w.Liveness()), "503", "stopped")
		mustContain(t, askProbe(w.Readiness()), "503", "stopped")
		w.scrape().want(t, series{"shareq_worker_ready": 0, "shareq_stats_up": 0})
	})
}

func TestReadinessNamesALostRightAndRecovers(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, kafkatest.StartFake(t), 1)
	w := r.start(stepMux(rejectAll))
	w.awaitReady()
	denial := r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ShareGroupHeartbeat}, Err: kerr.GroupAuthorizationFailed, Count: -1})
	w.awaitUnready(`grant Read on group "` + r.cfg.Queue + `"`)
	w.scrape().want(t, series{"shareq_worker_ready": 0})
	denial.Remove()
	w.awaitReady()
}

func TestAWorkerIsNotReadyBeforeItsRetryGroupHasTakenIt(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, kafkatest.StartFake(t), 1)
	loading := r.Fake.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.ShareGroupHeartbeat}, Err: kerr.CoordinatorLoadInProgress, Count: -1,
		When: func(req kmsg.Request) bool { return req.(*kmsg.ShareGroupHeartbeatRequest).GroupID == r.names().Retry },
	})
	var runs journal
	r.add("good", 1)
	w := r.start(stepMux(func(_ context.Context, job stepJob) error {
		runs.note(job)
		return nil
	}))
	runs.await(t, 1)
	mustContain(t, askProbe(w.Readiness()), "503")
	loading.Remove()
	w.awaitReady()
}

func TestADeadClusterFailsReadinessButNeitherLivenessNorAScrape(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, kafkatest.StartFakeToClose(t), 1)
	w := r.start(stepMux(rejectAll))
	w.awaitReady()
	r.Fake.Close()
	w.awaitUnready("unable to dial")
	w.awaitSeries(series{"shareq_stats_up": 0, "shareq_worker_ready": 0})
	if answer := askProbe(w.Liveness()); answer != "ok" {
		t.Errorf("a restart would not help, but liveness says %s", answer)
	}
}
