package worker_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

// on returns a rig for another queue and group of the same cluster, and creates the queue's topic.
func (r *rig) on(queue, group string) *rig {
	r.t.Helper()
	other := *r
	other.cfg.Queue, other.cfg.Group, other.cfg.DeadLetterTopic = queue, group, ""
	r.CreateTopic(queue, 1)
	r.Shorten(other.names().ShareGroupNames()...)
	var err error
	other.queue, err = shareq.NewQueue(r.Client, queue)
	kafkatest.Must(r.t, err)
	return &other
}

// setUp does what `shareq setup` does.
func (r *rig) setUp() error {
	r.t.Helper()
	in, err := inspect.New(inspect.Config{Brokers: r.Brokers, KafkaOptions: r.Options, Queue: r.cfg.Queue, Group: r.cfg.Group})
	kafkatest.Must(r.t, err)
	defer in.Close()
	_, err = in.Setup(r.t.Context(), inspect.SetupOptions{})
	return err
}

// workOnce runs one job, and stops the worker.
func (r *rig) workOnce() *running {
	r.t.Helper()
	r.add("once", 1)
	var runs journal
	w := r.start(stepMux(runs.succeed))
	runs.await(r.t, 1)
	r.drain()
	w.stop()
	return w
}

// isRefused checks that neither set-up nor a worker takes the rig's names.
func (r *rig) isRefused(cause string) {
	r.t.Helper()
	if err := r.setUp(); err == nil || !strings.Contains(err.Error(), cause) {
		r.t.Fatalf("set-up returned %v", err)
	}
	r.refuses(cause)
}

func namesakes(t *testing.T) (dotted, grouped *rig) {
	r := newRig(t, 1)
	billing, orders := kafkatest.Name(), kafkatest.Name()
	return r.on(billing+"."+orders, ""), r.on(orders, billing)
}

func TestQueuesThatWouldShareARetryTopicAreRefused(t *testing.T) {
	t.Parallel()
	for how, begin := range map[string]func(*rig){
		"set up": func(r *rig) { kafkatest.Must(r.t, r.setUp()) },
		"worked": func(r *rig) { r.workOnce() },
	} {
		for which, swap := range map[string]bool{"the dotted queue": false, "the group": true} {
			t.Run(which+" was "+how, func(t *testing.T) {
				t.Parallel()
				first, second := namesakes(t)
				if swap {
					first, second = second, first
				}
				begin(first)
				second.isRefused("each would run the other's jobs")
				kafkatest.Must(t, first.setUp())
				first.workOnce()
			})
		}
	}
}

func TestQueuesThatAlreadyShareARetryTopicAreRefused(t *testing.T) {
	t.Parallel()
	dotted, grouped := namesakes(t)
	for _, r := range []*rig{dotted, grouped} {
		r.cfg.DisableTimers = true // which is how both get to be in use
		r.workOnce()
		r.cfg.DisableTimers = false
	}
	dotted.isRefused("each would run the other's jobs")
	grouped.isRefused("each would run the other's jobs")
}

func TestQueuesWhoseNamesOnlyLookAlikeRun(t *testing.T) {
	t.Parallel()
	dotted, grouped := namesakes(t)
	kafkatest.Must(t, dotted.on(grouped.cfg.Group, "").setUp()) // so the group exists, for another queue
	grouped.cfg.Group = ""
	kafkatest.Must(t, grouped.setUp())
	dotted.CreateTopic(dotted.names().Timers, 1, "cleanup.policy=compact")
	if log := dotted.workOnce().log.String(); strings.Contains(log, "level=ERROR") {
		t.Error(log)
	}
}

func TestAQueueCannotBeAnothersRetryTopic(t *testing.T) {
	t.Parallel()
	for name, retryFirst := range map[string]bool{"which is a queue": true, "whose retries these workers would take": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			first := newRig(t, 1)
			second := first.on(first.names().Retry, "")
			if retryFirst {
				first, second = second, first
			}
			kafkatest.Must(t, first.setUp())
			second.isRefused(name)
		})
	}
}

func TestStartAtLatestSkipsTheHistoryOfAGroupThatIsNewToTheQueue(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*rig){
		"after set-up":        func(r *rig) { kafkatest.Must(r.t, r.setUp()) },
		"after another queue": func(r *rig) { r.on(kafkatest.Name(), r.cfg.Group).workOnce() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1).on(kafkatest.Name(), kafkatest.Name())
			history := r.add("history", 10)
			prepare(r)
			r.cfg.StartAtLatest = true
			var runs journal
			r.start(stepMux(runs.succeed)).awaitReady()
			later := r.add("later", 3)
			r.drain()
			runs.want(t, history)
			runs.want(t, later, 1)
		})
	}
}

func TestStartAtLatestKeepsTheJobsOfAGroupThatHasFinishedNone(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		var runs journal
		idle := r.start(stepMux(runs.succeed))
		idle.awaitReady()
		if !kafkatest.Real() { // kfake notes a group's topic only at the first fetch
			r.add("first", 1)
			r.drain()
		}
		idle.stop()
		waiting := r.add("waiting", 5)
		r.cfg.StartAtLatest = true
		r.start(stepMux(runs.succeed))
		r.drain()
		runs.want(t, waiting, 1)
	})
}

func TestJobsDeletedBeforeTheGroupFinishedAnyAreCountedOnce(t *testing.T) {
	t.Parallel()
	idle := func(r *rig) {
		w := r.start(stepMux(new(journal).succeed))
		w.awaitReady()
		w.stop()
	}
	for name, test := range map[string]struct {
		group  string
		before func(*rig)
		lost   float64
	}{
		"before the first worker":             {"", func(*rig) {}, 4},
		"after an idle worker":                {"", idle, 4},
		"after another group's idle worker":   {kafkatest.Name(), idle, 4},
		"before another group's first worker": {kafkatest.Name(), func(*rig) {}, 0}, // they were never its jobs
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1).on(kafkatest.Name(), test.group)
			test.before(r)
			r.add("waiting", 10)
			r.deleteBefore(4)
			for _, lost := range []float64{test.lost, 0} {
				w := r.start(stepMux(new(journal).succeed))
				w.awaitReady()
				r.drain()
				w.scrape().want(t, series{"shareq_stats_deleted_jobs_total": lost})
				if logged := strings.Contains(w.log.String(), "unfinished jobs are gone"); logged != (lost > 0) {
					t.Errorf("logged a loss: %v", logged)
				}
				w.stop()
			}
		})
	}
}

func TestTheDeadLetterTopicOfSetUpIsTheDefault(t *testing.T) {
	t.Parallel()
	for name, group := range map[string]string{"the queue's group": "", "another group": kafkatest.Name()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1).on(kafkatest.Name(), group)
			kafkatest.Must(t, r.setUp())
			r.add("bad", 1)
			r.start(stepMux(rejectAll))
			r.drain()
			r.cfg.DeadLetterTopic = r.names().DeadLetters
			r.onlyLetter(shareq.ReasonPermanent)
		})
	}
}

func TestReadyAndLiveFollowTheWorkersLife(t *testing.T) {
	t.Parallel()
	w := newRig(t, 1).start(stepMux(rejectAll))
	kafkatest.Eventually(t, "the worker is ready", func() bool { return w.Ready() == nil })
	kafkatest.Must(t, w.Live())
	w.stop()
	if w.Ready() == nil || w.Live() == nil {
		t.Errorf("after Run, Ready is %v and Live is %v", w.Ready(), w.Live())
	}
}

func TestTheErrorOfAFailedStartIsTyped(t *testing.T) {
	t.Parallel()
	denyGroup := func(group func(*rig) string) func(*rig) {
		return func(r *rig) { deny(r, kerr.GroupAuthorizationFailed, kfake.Fault{Group: group(r)}) }
	}
	for name, test := range map[string]struct {
		prepare func(*rig)
		want    error
		remedy  string
	}{
		"no queue":          {func(r *rig) { r.cfg.Queue = "no-queue" }, shareq.ErrMissingTopic, "shareq setup"},
		"the queue":         {func(r *rig) { deny(r, kerr.TopicAuthorizationFailed, kfake.Fault{Topic: r.cfg.Queue}) }, shareq.ErrMissingACL, "grant Read on topic"},
		"the group":         {denyGroup(func(r *rig) string { return r.cfg.Queue }), shareq.ErrMissingACL, "on group"},
		"the timers' group": {denyGroup(func(r *rig) string { return r.names().Timers }), shareq.ErrMissingACL, "on group"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRigOn(t, kafkatest.StartFake(t), 1)
			test.prepare(r)
			w := r.launch(stepMux(rejectAll))
			kafkatest.Receive(t, "the worker to fail", w.done)
			typed, ok := errors.AsType[*shareq.RemedyError](w.err)
			if !ok || !errors.Is(w.err, test.want) || errors.Is(w.err, shareq.ErrMissingTopic) == errors.Is(w.err, shareq.ErrMissingACL) {
				t.Fatalf("Run returned %v", w.err)
			}
			mustContain(t, typed.Remedy, test.remedy)
		})
	}
}
