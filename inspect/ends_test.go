package inspect

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wire"
)

func eventsOf(job JobStatus) string {
	return strings.Join(convertAll(job.Events, func(e JobEvent) string { return strings.TrimSpace(string(e.State) + " " + e.By) }), ", ")
}

func wantEvents(t *testing.T, job JobStatus, want string) {
	t.Helper()
	if got := eventsOf(job); got != want || slices.ContainsFunc(job.Events, func(e JobEvent) bool { return time.Since(e.At).Abs() > time.Hour }) {
		t.Errorf("job %s has the events %q, want %q of the last hour: %+v", job.ID, got, want, job.Events)
	}
}

func byArgs(_ context.Context, job shareq.Job[string]) error {
	return map[string]error{"refuse": shareq.Permanent(errors.New("a bug")), "fail": shareq.RetryAfter(errors.New("no luck"), time.Hour)}[job.Args]
}

func TestEveryEndButAPlainSuccessLeavesAStatus(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		mux, ada, bob := shareq.NewMux(), WithUser(t.Context(), " ada "), WithUser(t.Context(), "bob")
		plain := shareq.NewTask[string]("plain")
		unique := shareq.NewTask[string]("unique", shareq.WithUnique(func(string) string { return "key" }, time.Hour))
		plain.Handle(mux, byArgs)
		unique.Handle(mux, byArgs)
		r.workMux(mux, 0)
		r.send(plain.Spec("", shareq.ID("fine")), plain.Spec("refuse", shareq.ID("dead")), plain.Spec("refuse", shareq.ID("purged")),
			plain.Spec("", shareq.ID("cancelled"), shareq.After(time.Hour)), unique.Spec("", shareq.ID("first")))
		for _, id := range []string{"fine", "first"} {
			r.awaitState(id, JobUnknown)
		}
		r.send(unique.Spec("", shareq.ID("duplicate")), unique.Spec("", shareq.ID("first")))
		r.awaitState("purged", JobDead)
		must(t, r.Cancel(ada, Match{ID: "cancelled"}))
		result, err := r.Purge(bob, Filter{IDs: []string{"purged"}}, ChangeOptions{})
		wantResult(t, result, err, ChangeResult{Matched: 1, Done: 1})

		// The second job with the id "first" has given way to one that succeeded, and must not hide that.
		r.awaitListed(Filter{}, "dead dead", "purged purged", "cancelled cancelled", "duplicate skipped")
		kafkatest.Eventually(t, "the cancelled job is a status", func() bool { return r.awaitState("cancelled", JobCancelled).Message == nil })
		r.awaitState("first", JobUnknown)
		wantEvents(t, r.awaitState("cancelled", JobCancelled), "cancelled ada")
		wantEvents(t, r.awaitState("purged", JobPurged), "dead, purged bob")
		for _, record := range r.kafka.Records(r.queue.Names.Status) {
			if key := string(record.Key); strings.HasSuffix(key, " fine") || strings.HasSuffix(key, " first") {
				t.Errorf("a plain success has cost the write %q", key)
			}
		}
	})
}

func TestAJobsReplaysAreOneTimeline(t *testing.T) {
	for name, opts := range map[string][]shareq.TaskOption{"tracked": {shareq.WithStatus(time.Hour)}, "untracked": nil} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				thrice := shareq.WithRetry(shareq.RetryPolicy{MaxAttempts: 3, Backoff: shareq.Exponential(time.Millisecond, time.Millisecond)})
				task, mux := shareq.NewTask[string]("mail", append(opts, thrice)...), shareq.NewMux()
				var runs atomic.Int32
				task.Handle(mux, func(context.Context, shareq.Job[string]) error {
					if runs.Add(1) <= 6 {
						return errors.New("no luck")
					}
					return nil
				})
				r.workMux(mux, 0)
				r.send(task.Spec("", shareq.ID("job")))
				for _, user := range []string{"ada", "bob"} {
					r.awaitState("job", JobDead)
					r.awaitListed(Filter{}, "job dead")
					result, err := r.Replay(WithUser(t.Context(), user), Filter{All: true}, ReplayOptions{})
					wantResult(t, result, err, ChangeResult{Matched: 1, Done: 1})
				}
				job, err := r.Await(t.Context(), "job")
				must(t, err)
				wantEvents(t, job, "dead, replayed ada, dead, replayed bob")
				if attempts := map[string]int{"tracked": 7}[name]; job.State != JobSucceeded || len(job.Attempts) != attempts || job.Tracked != (attempts > 0) {
					t.Errorf("the job is %+v", job)
				}
				r.awaitListed(Filter{}, "job succeeded")
			})
		})
	}
}

func TestAJobThatReplacesACancelledOneDoesNotLookCancelled(t *testing.T) {
	for _, match := range []Match{{ID: "reminder"}, {Tenant: "acme"}, {All: true}} {
		t.Run(match.String(), func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.work(func(context.Context, shareq.Job[[]byte]) error { return nil })
				r.enqueue(1, shareq.ID("reminder"), shareq.Tenant("acme"), shareq.After(time.Hour))
				must(t, r.Cancel(t.Context(), match))
				_, err := r.Workers(t.Context()) // which have then heard of it
				must(t, err)
				r.enqueue(1, shareq.ID("reminder"), shareq.Tenant("acme"))
				r.awaitState("reminder", JobSucceeded)
			})
		})
	}
}

func TestARunningJobIsBeingCancelledUntilItEnds(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		started, finish := make(chan struct{}, 9), make(chan struct{})
		r.work(func(context.Context, shareq.Job[[]byte]) error {
			started <- struct{}{}
			<-finish
			return nil
		})
		release := sync.OnceFunc(func() { close(finish) })
		defer release()
		r.enqueue(1, shareq.ID("job"))
		kafkatest.Receive(t, "the job", started)
		r.awaitListed(Filter{States: []JobState{JobRunning}}, "job running")
		must(t, r.Cancel(t.Context(), Match{All: true}))
		if job, err := r.Job(t.Context(), "job"); err != nil || job.State != JobRunning || !job.Cancelling {
			t.Errorf("the job is %+v: %v", job, err)
		}
		if listed := r.list(Filter{States: []JobState{JobCancelled}}); len(listed) > 0 {
			t.Errorf("it is listed as %+v", listed)
		}
		release()
		r.awaitState("job", JobSucceeded)
	})
}

func TestLettersCorrectAStatusThatAnEarlierReleaseOrACrashHasLeft(t *testing.T) {
	r := readyRig(t)
	r.bury(2)
	result, err := r.Replay(t.Context(), Filter{IDs: jobIDs(1)}, ReplayOptions{ToQueue: true})
	wantResult(t, result, err, ChangeResult{Matched: 1, Done: 1})
	writer, err := r.jobs.Statuses.OpenWriter(t.Context())
	must(t, err)
	defer writer.Close()
	for n, state := range []status.State{status.Purged, status.Dead} {
		birth := (&wire.Copy{Job: r.letter(n, "").Job}).Born()
		must(t, writer.Write(t.Context(), []status.Record{{ID: jobID(n), Birth: birth, State: state, Expires: time.Now().Add(day)}}))
	}
	r.awaitState(jobID(0), JobDead)
	r.awaitState(jobID(1), JobReplayed)
}

func TestAnExpiredStatusSaysSo(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		task, mux := shareq.NewTask[string]("mail", shareq.WithStatus(2*time.Second)), shareq.NewMux()
		task.Handle(mux, byArgs)
		r.workMux(mux, 0)
		r.send(task.Spec("", shareq.ID("job")))
		if job := r.awaitState("job", JobUnknown); job.ExpiredAt.IsZero() || job.ExpiredAt.After(time.Now()) {
			t.Errorf("the job is %+v", job)
		}
		if job := r.awaitState("other", JobUnknown); !job.ExpiredAt.IsZero() {
			t.Errorf("a job that never was is %+v", job)
		}
	})
}
