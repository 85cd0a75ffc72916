package worker_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

var uniqueAndTracked = []shareq.TaskOption{shareq.WithUnique(keyOf, 0), shareq.WithStatus(time.Hour)}

// ran returns those of some jobs that have started.
func (j *journal) ran(ids []string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return len(j.of(id)) == 0 })
}

func TestDuplicatesAreOneJobHoweverLateTheyComeToTheirGate(t *testing.T) {
	withRig(t, 4, func(t *testing.T, r *rig) {
		in := r.readyInspector()
		duplicates, other := r.addKeyed("k", "succeed", 300), r.addKeyed("other", "succeed", 1)
		enqueued := time.Now()
		time.Sleep(10 * time.Millisecond) // in fake time, the first could end at that very moment
		var runs journal
		mux := ruledMux(runs.succeed, uniqueAndTracked...)
		first, second := r.start(mux), r.start(mux)
		r.drain()
		// A record that was held up on its way to Kafka.
		late, lateID, err := stepTask.Record(t.Context(), r.queue, step{Key: "k"})
		kafkatest.Must(t, err)
		late.Timestamp = enqueued
		r.Produce(late)
		if s := awaitJob(t, in, lateID, inspect.JobSkipped); s.Reason != "duplicate" || len(s.Attempts) > 0 {
			t.Errorf("the status is %+v", s)
		}
		ran := runs.ran(duplicates)
		if skipped := first.metric("shareq_skipped_jobs_total", "duplicate") + second.metric("shareq_skipped_jobs_total", "duplicate"); len(ran) != 1 || skipped != 300 {
			t.Fatalf("%d duplicates ran, and %d were skipped", len(ran), skipped)
		}
		runs.want(t, append(ran, other...), 1)
		for range 10 { // each was enqueued after the last had ended
			awaitJob(t, in, r.addKeyed("k", "succeed", 1)[0], inspect.JobSucceeded)
		}
		r.noLetters()
	})
}

// Gates remember a key for the jobs in a backlog, and not for those that wait as timers.
func TestADuplicateThatCrashesHaveHeldUpComesToItsGateWithoutATimer(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.readyInspector()
		ids := r.addKeyed("k", "succeed", 2)
		crasher := r.NewClient(kgo.ShareGroup(r.cfg.Queue), kgo.ConsumeTopics(r.cfg.Queue), kgo.FetchMaxWait(100*time.Millisecond))
		patience, cancel := context.WithTimeout(t.Context(), kafkatest.Patience)
		defer cancel()
		for redelivered := 0; redelivered < len(ids); {
			fetches := crasher.PollFetches(patience)
			kafkatest.Must(t, fetches.Err())
			for record := range fetches.RecordsAll() {
				if record.DeliveryCount() == 1 {
					record.Ack(kgo.AckRelease)
				} else {
					redelivered++
				}
			}
		}
		crasher.Close()

		var runs journal
		r.start(ruledMux(runs.succeed, shareq.WithUnique(keyOf, 0))).awaitMetric(1, "shareq_skipped_jobs_total", "duplicate")
		r.drain()
		if ran, timers := runs.ran(ids), r.Records(r.names().Timers); len(ran) != 1 || len(timers) > 0 {
			t.Errorf("%d jobs ran, and %d records were written to the timers", len(ran), len(timers))
		}
	})
}

func TestAWindowFollowsOnlyASuccess(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		in := r.readyInspector()
		var runs journal
		r.start(ruledMux(func(_ context.Context, job stepJob) error {
			if runs.note(job) == 1 && job.Args.Do == "die once" {
				return shareq.Permanent(errors.New("no"))
			}
			return nil
		}, shareq.WithUnique(keyOf, time.Hour), shareq.WithStatus(time.Hour)))
		dead := r.addKeyed("k", "die once", 1)[0]
		awaitJob(t, in, dead, inspect.JobDead)
		_, err := in.Replay(t.Context(), inspect.Filter{All: true}, inspect.ReplayOptions{})
		kafkatest.Must(t, err)
		awaitState(t, in, dead, inspect.JobSucceeded)
		awaitJob(t, in, r.addKeyed("k", "succeed", 1)[0], inspect.JobSkipped)

		delayed := r.addKeyed("delayed", "succeed", 1, shareq.After(year))[0]
		awaitStats(t, in, "it is a timer", func(s inspect.Stats) bool { return s.WaitingTimers == 1 })
		awaitJob(t, in, r.addKeyed("delayed", "succeed", 1)[0], inspect.JobSkipped)
		kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{ID: delayed}))
		r.drain()
		awaitJob(t, in, r.addKeyed("delayed", "succeed", 1)[0], inspect.JobSucceeded)
	})
}

func TestCancellingAnUntrackedUniqueTimerFreesItsKey(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		in := r.readyInspector()
		var runs journal
		r.start(ruledMux(runs.succeed, shareq.WithUnique(keyOf, time.Hour)))
		r.addKeyed("k", "succeed", 1, shareq.After(year))
		awaitStats(t, in, "it is a timer", func(s inspect.Stats) bool { return s.WaitingTimers == 1 })
		kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{All: true}))
		r.drain()
		next := r.addKeyed("k", "succeed", 1)
		r.drain()
		runs.want(t, next, 1)
	})
}

func TestAUniqueJobIsNotItsOwnDuplicate(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		in := r.readyInspector()
		var runs journal
		open := make(chan struct{})
		w := r.start(ruledMux(func(ctx context.Context, job stepJob) error {
			if runs.note(job); job.Attempt < 3 {
				return errors.New("not yet")
			}
			return block(ctx, open)
		}, uniqueAndTracked...))
		ids := r.addKeyed("k", "fail twice", 1)
		kafkatest.Eventually(t, "the third attempt runs", func() bool { return len(runs.of(ids[0])) == 3 })

		// A second delivery of its record writes what the first did, under another key.
		records := r.Records(r.names().Gates)
		again := &kgo.Record{Topic: r.names().Gates, Key: slices.Clone(records[0].Key), Value: records[0].Value}
		copy(again.Key[len(again.Key)-8:], "Redelive")
		r.Produce(again)
		kafkatest.Eventually(t, "the second entry is deleted", func() bool {
			return slices.ContainsFunc(r.Records(r.names().Gates), func(later *kgo.Record) bool { return later.Value == nil && slices.Equal(later.Key, again.Key) })
		})
		close(open)
		awaitJob(t, in, ids[0], inspect.JobSucceeded)
		r.drain()
		runs.want(t, ids, 1, 2, 3)
		if skipped := w.metric("shareq_skipped_jobs_total"); skipped > 0 {
			t.Errorf("%d jobs were skipped", skipped)
		}
	})
}

func TestAUniqueJobRunsInPlaceOfACancelledOne(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		in := r.readyInspector()
		var runs journal
		var running overlap
		finish := make(chan struct{})
		r.start(ruledMux(func(_ context.Context, job stepJob) error {
			defer running.enter(job.Args.Key)()
			if runs.note(job); job.Args.Do == "finish anyway" {
				<-finish
			}
			return nil
		}, shareq.WithUnique(keyOf, time.Hour), shareq.WithStatus(time.Hour)))
		reschedule := func(key string) string {
			kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{ID: key}))
			return r.addKeyed(key, "succeed", 1, shareq.ID(key))[0]
		}
		r.addKeyed("delayed", "succeed", 1, shareq.ID("delayed"), shareq.After(year))
		awaitStats(t, in, "it is a timer", func(s inspect.Stats) bool { return s.WaitingTimers == 1 })
		awaitState(t, in, reschedule("delayed"), inspect.JobSucceeded)

		r.addKeyed("just enqueued", "succeed", 1, shareq.ID("just enqueued"), shareq.After(year))
		awaitState(t, in, reschedule("just enqueued"), inspect.JobSucceeded)

		r.addKeyed("running", "finish anyway", 1, shareq.ID("running"))
		runs.await(t, 3)
		awaitState(t, in, reschedule("running"), inspect.JobWaiting)
		awaitWaiting(t, in, 1)
		close(finish)
		r.drain()
		runs.want(t, []string{"running"}, 1, 1)
		running.wantMost(t, "running", 1)
	})
}

func TestAUniqueScheduleSkipsTheTicksThatComeWhileItRuns(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		var running overlap
		mux := shareq.NewMux()
		task := shareq.NewTask[step]("report", shareq.WithUnique[step](nil, 0))
		open := make(chan struct{})
		task.Handle(mux, func(ctx context.Context, _ stepJob) error {
			defer running.enter("")()
			return block(ctx, open)
		})
		kafkatest.Must(t, task.Schedule(mux, "each second", shareq.Every(time.Second), step{}))
		w := r.start(mux)
		w.awaitMetric(2, "shareq_skipped_jobs_total", "duplicate")
		close(open)
		w.awaitMetric(2, "shareq_jobs_total", "succeeded")
		running.wantMost(t, "", 1)
	})
}

// changes is a debounced task, and the numbers of its jobs that have run.
type changes struct {
	*rig
	task shareq.Task[step]

	mu  sync.Mutex
	ran []int
}

func (r *rig) changes(quiet, most time.Duration) *changes {
	return &changes{rig: r, task: shareq.NewTask[step]("change", shareq.WithDebounce(keyOf, quiet, most), shareq.WithStatus(time.Hour))}
}

func (c *changes) mux(wait <-chan struct{}) *shareq.Mux {
	mux := shareq.NewMux()
	c.task.Handle(mux, func(ctx context.Context, job stepJob) error {
		c.mu.Lock()
		c.ran = append(c.ran, job.Args.N)
		c.mu.Unlock()
		if job.Args.Do == "hang" {
			return block(ctx, wait)
		}
		return nil
	})
	return mux
}

// add enqueues the jobs with a range of numbers at once, and so with one timestamp.
func (c *changes) add(do string, first, end int) []string {
	c.t.Helper()
	var steps []step
	for n := first; n < end; n++ {
		steps = append(steps, step{do, n, "document"})
	}
	ids, err := c.task.EnqueueMany(c.t.Context(), c.queue, steps)
	kafkatest.Must(c.t, err)
	return ids
}

func (c *changes) numbers() []int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.ran)
}

func TestAChangeDuringADebouncedRunRunsAfterItWithTheNewest(t *testing.T) {
	withRig(t, 4, func(t *testing.T, r *rig) {
		in, c := r.readyInspector(), r.changes(100*time.Millisecond, time.Hour)
		open := make(chan struct{})
		w := r.start(c.mux(open))
		awaitState(t, in, c.add("hang", 0, 1)[0], inspect.JobRunning)
		ids := c.add("succeed", 1, 301)
		w.awaitMetric(298, "shareq_skipped_jobs_total", "replaced")
		close(open)
		r.drain()
		if ran := c.numbers(); !slices.Equal(ran, []int{0, 300}) {
			t.Errorf("the jobs %v ran", ran)
		}
		if s := awaitJob(t, in, ids[0], inspect.JobSkipped); s.Reason != "replaced" {
			t.Errorf("the status is %+v", s)
		}
	})
}

func TestChangesThatNeverStopRunAfterMostThoughTheOwnerChanges(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		const most = 5 * time.Second
		c := r.changes(most-time.Millisecond, most)
		w := r.start(c.mux(nil))
		began, sent := time.Now(), 0
		for ; len(c.numbers()) == 0; sent++ {
			if time.Since(began) > kafkatest.Patience {
				t.Fatal("no change has run")
			}
			c.add("succeed", sent, sent+1)
			if w.metric("shareq_skipped_jobs_total") > 3 { // so each owner has the gate for much less than most
				next := r.start(c.mux(nil))
				next.awaitReady()
				w.stop()
				w = next
			}
			time.Sleep(100 * time.Millisecond) // the pace of the changes
		}
		if took, ran := time.Since(began), c.numbers(); took < most || ran[0] == 0 {
			t.Errorf("after %v and %d changes, %v ran", took, sent, ran)
		}
	})
}

func TestCancellingTheNewestChangeRunsNoOlderOne(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		in, c := r.readyInspector(), r.changes(time.Hour, time.Hour)
		r.start(c.mux(nil))
		first := c.add("succeed", 0, 1)
		awaitWaiting(t, in, 1)
		newest := c.add("succeed", 1, 2)
		awaitWaiting(t, in, 2)
		kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{ID: newest[0]}))
		r.drain()
		awaitJob(t, in, first[0], inspect.JobSkipped)
		awaitJob(t, in, newest[0], inspect.JobCancelled)
	})
}
