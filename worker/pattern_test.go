package worker_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

// patternRig returns a rig whose workers take the topics that begin with its queue's name and a dash.
func patternRig(t *testing.T, cluster *kafkatest.Cluster) (_ *rig, prefix string) {
	r := newRigOn(t, cluster, 1)
	prefix = r.cfg.Queue + "-"
	r.cfg.Queue, r.cfg.DeadLetterTopic, r.cfg.Queues = "", "", []worker.Queue{{Pattern: regexp.MustCompile("^" + prefix)}}
	return r, prefix
}

// tenant creates a queue, and returns its rig.
func (r *rig) tenant(name string) *rig {
	r.t.Helper()
	r.CreateTopic(name, 1)
	queue, err := shareq.NewQueue(r.NewClient(), name)
	kafkatest.Must(r.t, err)
	return &rig{Cluster: r.Cluster, t: r.t, queue: queue, cfg: worker.Config{Queue: name}}
}

// hasQueue reports whether the worker has metrics for a queue.
func (w *running) hasQueue(name string) bool {
	families, err := w.registry.Gather()
	kafkatest.Must(w.t, err)
	return strings.Contains(fmt.Sprint(families), `"`+name+`"`)
}

func TestAPatternFollowsTopicsAsTheyComeAndGo(t *testing.T) {
	t.Parallel()
	r, prefix := patternRig(t, kafkatest.Start(t))
	early := r.tenant(prefix + "early")
	r.CreateTopic(prefix+"early.dlq", 1)
	ids := early.add("quick", 3)
	var runs journal
	w := r.start(stepMux(runs.succeed))
	w.awaitReady()

	late := r.tenant(prefix + "late")
	ids = append(ids, late.add("quick", 3)...)
	runs.await(t, len(ids))
	late.drain()
	for _, derived := range []string{"early.dlq", "early.retry", "early.timers"} {
		if w.metric("shareq_slots", prefix+derived) > 0 {
			t.Errorf("%s is taken for a queue", derived)
		}
	}

	r.DeleteTopic(late.cfg.Queue)
	kafkatest.Eventually(t, "the queue is dropped", func() bool { return !w.hasQueue(late.cfg.Queue) })
	w.awaitReady()
	kafkatest.Must(t, w.Live())
	ids = append(ids, early.add("quick", 3)...)
	ids = append(ids, r.tenant(late.cfg.Queue).add("quick", 3)...)
	runs.await(t, len(ids))
	runs.want(t, ids, 1)
}

func TestAMatchedQueueWhoseOwnTopicIsRecreatedStartsAgain(t *testing.T) {
	t.Parallel()
	r, prefix := patternRig(t, kafkatest.Start(t))
	tenant := r.tenant(prefix + "a")
	var runs journal
	w := r.start(stepMux(runs.succeed))
	w.awaitReady()
	r.DeleteTopic(tenant.names().Retry)
	r.CreateTopic(tenant.names().Retry, 1)
	kafkatest.Eventually(t, "the queue has started again", func() bool {
		kafkatest.Must(t, w.Live())
		return strings.Count(w.log.String(), "the worker has started") == 2
	})
	ids := tenant.add("quick", 1, shareq.After(2*kafkatest.Lock))
	runs.await(t, 1)
	runs.want(t, ids, 1)
}

func TestAMatchedQueueThatCannotStartStopsNoOther(t *testing.T) {
	t.Parallel()
	r, prefix := patternRig(t, kafkatest.Start(t))
	bad, good := r.tenant(prefix+"bad"), r.tenant(prefix+"good")
	r.CreateTopic(bad.names().Timers, 1, "cleanup.policy=delete")
	bad.add("quick", 1)
	good.add("quick", 1)
	var runs journal
	w := r.start(stepMux(runs.succeed))
	runs.await(t, 1)
	kafkatest.Eventually(t, "readiness names the cause", func() bool { return strings.Contains(askProbe(w.Readiness()), "cleanup.policy") })
	r.setTopic(bad.names().Timers, "cleanup.policy", "compact")
	runs.await(t, 2)
	w.awaitReady()
}

func TestTopicsPastTheLimitOfPatternsAreReported(t *testing.T) {
	t.Parallel()
	r, prefix := patternRig(t, kafkatest.StartFake(t)) // so as not to slow the other tests' cluster
	r.cfg.DisableTimers = true
	for i := range 101 {
		r.CreateTopic(fmt.Sprintf("%s%03d", prefix, i), 1)
	}
	w := r.start(stepMux(new(journal).succeed))
	kafkatest.Eventually(t, "readiness names the topic", func() bool { return strings.Contains(askProbe(w.Readiness()), prefix+"100") })
	r.DeleteTopic(prefix + "000")
	w.awaitReady()
}
