package inspect

import (
	"context"
	"fmt"
	"slices"
	"time"

	"testing"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func (r *rig) awaitHarms(want ...string) (health Health) {
	r.t.Helper()
	defer func() { r.t.Logf("the findings are %+v", health.Findings) }()
	kafkatest.Eventually(r.t, fmt.Sprintf("the harms are %q", want), func() bool {
		var err error
		health, err = r.Health(r.t.Context())
		must(r.t, err)
		return slices.Equal(convertAll(health.Findings, func(f Finding) string { return f.Harm }), want)
	})
	for _, f := range health.Findings {
		if !slices.ContainsFunc(r.troubles(), func(other Finding) bool { return other.Harm == f.Harm && other.Severity == f.Severity }) {
			r.t.Errorf("the doctor does not have %+v", f)
		}
	}
	return health
}

func TestHealthNamesEachTroubleAndItsJobs(t *testing.T) {
	kafkatest.InFakeTime(t, func(t *testing.T, kafka *kafkatest.Cluster) {
		r, mux := newRig(t, kafka, Config{}).setUp(2), shareq.NewMux()
		plain, hang := shareq.NewTask[string]("plain"), shareq.NewTask[string]("hang")
		gated := shareq.NewTask[string]("gated", shareq.WithConcurrency("calls", func(key string) string { return key }, 1))
		plain.Handle(mux, byArgs)
		for _, task := range []shareq.Task[string]{hang, gated} {
			task.Handle(mux, func(ctx context.Context, _ shareq.Job[string]) error {
				<-ctx.Done()
				return ctx.Err()
			})
		}
		r.awaitHarms()
		r.send(plain.Spec("fail", shareq.ID("failing")), plain.Spec("fail", shareq.ID("too")), plain.Spec("refuse", shareq.ID("dead")))
		if f := r.awaitHarms("No workers").Findings[0]; f.Severity != SeverityWarning {
			t.Errorf("a job that has just come gives %+v", f)
		}
		time.Sleep(2 * stuckAfter)
		if f := r.awaitHarms("No workers").Findings[0]; f.Severity != SeverityFault {
			t.Errorf("a job that has waited gives %+v", f)
		}

		r.workMux(mux, 2)
		r.send(gated.Spec("a", shareq.ID("holder")))
		r.awaitListed(Filter{States: []JobState{JobRunning}}, "holder running")
		r.send(gated.Spec("a", shareq.ID("waiter")))
		r.awaitState("waiter", JobWaiting)
		r.send(hang.Spec("", shareq.ID("hung")))
		r.awaitListed(Filter{States: []JobState{JobRunning}}, "holder running", "hung running")
		r.send(plain.Spec("", shareq.ID("late")))
		time.Sleep(2 * stuckAfter)
		findings := r.awaitHarms("All slots are held", "A gate is blocked", "Jobs are failing", "Jobs have died").Findings
		for i, jobs := range [][]string{{"holder running", "hung running"}, {"holder running", "waiter waiting"}, {"failing retrying", "too retrying"}, {"dead dead"}} {
			r.awaitListed(*findings[i].Jobs, jobs...)
		}

		must(t, r.Pause(t.Context(), Match{All: true}))
		r.awaitHarms("Paused", "Jobs are failing", "Jobs have died")
		must(t, r.Cancel(t.Context(), Match{All: true}))
		time.Sleep(recently)
		if jobs := r.awaitHarms("Paused").Jobs; jobs[JobQueued]+jobs[JobPaused]+jobs[JobRetrying]+jobs[JobWaiting] != 0 || jobs[JobDead] != 1 {
			t.Errorf("with all cancelled, the counts are %v", jobs)
		}
	})
}

func TestAFewRetriesAmongManyJobsAreNoTrouble(t *testing.T) {
	for arrivals, want := range map[int64]int{0: 1, 39: 1, 40: 0} {
		s := signs{Health: Health{Stats: Stats{Workers: 1}, Jobs: map[JobState]int64{JobRetrying: 10}}, arrivals: arrivals}
		if findings := s.judge(time.Now()); len(findings) != want {
			t.Errorf("10 retries among %d jobs give %+v", arrivals, findings)
		}
	}
	s := signs{Health: Health{Stats: Stats{Workers: 1}, Jobs: map[JobState]int64{JobRetrying: 10, JobQueued: 990}}, arrivals: 1000}
	if len(s.judge(time.Now())) == 0 {
		t.Error("a backlog hides that every job which has run has failed")
	}
}
