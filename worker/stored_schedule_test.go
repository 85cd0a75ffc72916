package worker_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestAStoredScheduleMakesOneJobForEachTickThroughPutsAndADeploy(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.fair = true
		ctx, in, ticks := t.Context(), r.inspector(), make(chan stepJob, 1000)
		mux := stepMux(func(_ context.Context, job stepJob) error {
			ticks <- job
			return nil
		})
		put := func(version int) time.Time {
			job := stepTask.Spec(step{N: version}, shareq.Tenant("acme"), shareq.Priority(2), shareq.Header("plan", "pro"))
			kafkatest.Must(t, in.PutSchedule(ctx, " report/acme ", shareq.Every(time.Second), job))
			return time.Now()
		}
		seen := map[string]bool{}
		awaitTickAfter := func(after time.Time, version int) {
			t.Helper()
			for job := (stepJob{}); !job.EnqueuedAt.After(after); seen[job.ID] = true {
				job = kafkatest.Receive(t, "a tick", ticks)
				isStale := job.EnqueuedAt.After(after) && job.Args.N != version
				if isStale || seen[job.ID] || !strings.HasPrefix(job.ID, "report/acme@") || job.Tenant() != "acme" || job.Header("plan") != "pro" {
					t.Fatalf("after put %d came the job %+v", version, job)
				}
			}
		}
		first := r.start(mux)
		first.awaitReady()
		awaitTickAfter(put(1), 1)
		r.start(mux).awaitReady()
		awaitTickAfter(put(2), 2)
		first.stop()
		awaitTickAfter(time.Now(), 2)

		kafkatest.Must(t, in.DeleteSchedule(ctx, "report/acme"))
		deletedAt := time.Now()
		if err := in.DeleteSchedule(ctx, "report/acme"); !errors.Is(err, inspect.ErrUnknownSchedule) {
			t.Errorf("a second deletion gave %v", err)
		}
		time.Sleep(2500 * time.Millisecond)
		r.drain()
		for len(ticks) > 0 {
			if job := <-ticks; job.EnqueuedAt.After(deletedAt) {
				t.Errorf("%s came after the deletion", job.ID)
			}
		}
		awaitTickAfter(put(3), 3)
	})
}

func TestStoredSchedulesAndThoseInCodeShareOneListingAndNoName(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		ctx, in, job := inspect.WithUser(t.Context(), "ada"), r.inspector(), stepTask.Spec(step{}, shareq.Key("key"))
		berlin, err := time.LoadLocation("Europe/Berlin")
		kafkatest.Must(t, err)
		yearly := shareq.Cron(" 0 9  1 JAN *", berlin)
		withSchedule := func(name string) *shareq.Mux {
			mux := stepMux(new(journal).succeed)
			kafkatest.Must(t, stepTask.Schedule(mux, name, yearly, step{}))
			return mux
		}
		awaitState := func(name string, state inspect.ScheduleState) {
			t.Helper()
			kafkatest.Eventually(t, name+" is "+string(state), func() bool {
				s, _ := in.Schedule(ctx, name)
				return s.State == state
			})
		}
		w := r.start(withSchedule("in-code"))
		awaitState("in-code", inspect.ScheduleOnTime)
		for _, err := range []error{in.PutSchedule(ctx, "in-code", yearly, job), in.DeleteSchedule(ctx, "in-code")} {
			if !errors.Is(err, inspect.ErrScheduleInCode) {
				t.Errorf("a change to a schedule in code gave %v", err)
			}
		}
		for what, err := range map[string]error{
			"no ID":        in.PutSchedule(ctx, "bad", yearly, stepTask.Spec(step{}, shareq.ID("id"))),
			"At or":        in.PutSchedule(ctx, "bad", yearly, stepTask.Spec(step{}, shareq.After(time.Hour))),
			"a chain":      in.PutSchedule(ctx, "bad", yearly, job.Then(job)),
			"is empty":     in.PutSchedule(ctx, "bad", yearly, shareq.Spec{}),
			"by its name":  in.PutSchedule(ctx, "bad", shareq.Cron("@daily", time.FixedZone("UTC", 3600)), job),
			`zone "Local"`: in.PutSchedule(ctx, "bad", shareq.Cron("@daily", time.Local), job),
			"no date":      in.PutSchedule(ctx, "bad", shareq.Cron("0 0 30 2 *", nil), job),
			`"other"`:      in.PutSchedule(ctx, "bad", yearly.On("other"), job),
			"a name":       in.PutSchedule(ctx, " ", yearly, job),
		} {
			mustContain(t, errors.Join(err, errors.New("")).Error(), what)
		}

		kafkatest.Must(t, in.PutSchedule(ctx, "stored", yearly, job))
		all, err := in.Schedules(ctx)
		if err != nil || len(all) != 2 || all[0].IsStored {
			t.Fatalf("the schedules are %+v: %v", all, err)
		}
		if s := all[1]; s.Expr != "0 9 1 jan *" || s.Zone != "Europe/Berlin" || s.PutBy != "ada" || string(s.Key) != "key" || !s.Next.Equal(all[0].Next) {
			t.Errorf("the stored schedule is %+v", s)
		}

		w.stop()
		w = r.start(withSchedule("stored"))
		awaitState("stored", inspect.ScheduleClash)
		kafkatest.Eventually(t, "the clash is logged", func() bool { return strings.Contains(w.log.String(), "has the name of one in this worker's code") })

		w.stop()
		r.start(withSchedule("renamed"))
		awaitState("stored", inspect.ScheduleOnTime)
		kafkatest.Eventually(t, "it can be put again", func() bool { return in.PutSchedule(ctx, "stored", yearly, job) == nil })
	})
}
