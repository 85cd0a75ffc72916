package worker_test

import (
	"errors"
	"regexp"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

func TestAWorkerOnABareTopicKeepsItsDeadLetters(t *testing.T) {
	t.Parallel()
	for name, configure := range map[string]func(*worker.Config){
		"by name":        func(*worker.Config) {},
		"without timers": func(cfg *worker.Config) { cfg.DisableTimers = true },
		"by a pattern": func(cfg *worker.Config) {
			cfg.Queue, cfg.Queues = "", []worker.Queue{{Pattern: regexp.MustCompile("^" + cfg.Queue)}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1).on(kafkatest.Name(), "")
			ids, named := r.add("bad", 1), r.cfg
			configure(&r.cfg)
			r.start(stepMux(rejectAll))
			r.cfg = named
			r.drain()
			r.cfg.DeadLetterTopic = r.names().DeadLetters
			if l := r.onlyLetter(shareq.ReasonPermanent); l.ID != ids[0] || len(l.Value) == 0 {
				t.Errorf("the letter is %+v", l)
			}
		})
	}
}

func TestAWorkerThatCannotKeepDeadLettersStartsOnlyIfTheyAreDisabled(t *testing.T) {
	t.Parallel()
	for needed, fault := range map[string]func(topic string) kfake.Fault{
		"Create": func(string) kfake.Fault { return kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}} },
		"Write":  func(topic string) kfake.Fault { return kfake.Fault{Topic: topic} },
	} {
		t.Run(needed, func(t *testing.T) {
			t.Parallel()
			r := newRigOn(t, kafkatest.StartFake(t), 1)
			letters := r.names().DeadLetters
			r.DeleteTopic(letters)
			r.cfg.DeadLetterTopic, r.cfg.DisableTimers = "", true
			deny(r, kerr.TopicAuthorizationFailed, fault(letters))
			r.add("bad", 1)
			r.refuses("grant "+needed+` on topic "`+letters, "SHAREQ_DISABLE_DEAD_LETTERS")

			r.cfg.DisableDeadLetters = true
			w := r.start(stepMux(rejectAll))
			r.drain()
			mustContain(t, w.log.String(), "no dead-letter topic to keep it")
		})
	}
}

func TestAWorkerThatMayNotUseOneOfItsTopicsDoesNotStart(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ resource, suffix, operations string }{
		{"topic", ".shareq-control", "Read and Write"},
		{"topic", ".shareq-status", "Write"},
		{"topic", ".shareq-gates", "Read and Write"},
		{"group", ".shareq-gates", "Read"},
	} {
		t.Run(test.resource+test.suffix, func(t *testing.T) {
			t.Parallel()
			r := newRigOn(t, kafkatest.StartFake(t), 1)
			r.readyInspector()
			name := r.cfg.Queue + test.suffix
			if test.resource == "topic" {
				deny(r, kerr.TopicAuthorizationFailed, kfake.Fault{Topic: name})
			} else {
				deny(r, kerr.GroupAuthorizationFailed, kfake.Fault{Group: name})
			}
			w := r.launch(stepMux(new(journal).succeed))
			if kafkatest.Receive(t, "the refusal", w.done); !errors.Is(w.err, shareq.ErrMissingACL) {
				t.Fatalf("Run returned %v", w.err)
			}
			mustContain(t, w.err.Error(), "grant "+test.operations+" on "+test.resource+` "`+name, "--dry-run")
		})
	}
}

func TestTheWorkersTopicsAreAsWellReplicatedAsItsQueue(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*rig){
		"made by a worker": func(r *rig) { r.start(stepMux(rejectAll)).awaitReady() },
		"made by set-up":   func(r *rig) { r.readyInspector() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRigOn(t, kafkatest.StartFake(t), 1)
			r.cfg.Queue, r.cfg.DeadLetterTopic = kafkatest.Name(), ""
			_, err := r.Admin.CreateTopic(t.Context(), 1, 2, map[string]*string{"min.insync.replicas": new("2")}, r.cfg.Queue)
			kafkatest.Must(t, err)
			prepare(r)
			n := r.names()
			topics, err := r.Admin.ListTopics(t.Context(), n.DeadLetters, n.Retry, n.Timers, n.Control, n.Status, n.Gates)
			kafkatest.Must(t, err)
			for name, topic := range topics {
				settings, _ := admin.TopicSettings(t.Context(), r.Client, name)
				if replicas, inSync := topic.Partitions.NumReplicas(), settings.Int("min.insync.replicas"); replicas != 2 || inSync != 2 {
					t.Errorf("%s has %d replicas, of which %d must confirm a write", name, replicas, inSync)
				}
			}
		})
	}
}

func TestAStatusIsKeptForAsLongAsItsTaskAsks(t *testing.T) {
	t.Parallel()
	const keep = 30 * 24 * time.Hour
	mux := shareq.NewMux()
	shareq.NewTask[step]("step", shareq.WithStatus(keep)).Handle(mux, rejectAll)
	t.Run("the worker raises the retention", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, 1)
		r.readyInspector()
		r.start(mux).awaitReady()
		settings, err := admin.TopicSettings(t.Context(), r.Client, r.names().Status)
		if err != nil || settings.Retention() < keep {
			t.Errorf("statuses are kept for %v; %v", settings.Retention(), err)
		}
	})
	t.Run("or does not start", func(t *testing.T) {
		t.Parallel()
		r := newRigOn(t, kafkatest.StartFake(t), 1)
		r.readyInspector()
		deny(r, kerr.TopicAuthorizationFailed, kfake.Fault{Keys: []kmsg.Key{kmsg.IncrementalAlterConfigs}})
		w := r.launch(mux)
		kafkatest.Receive(t, "the refusal", w.done)
		mustContain(t, errorText(w.err), r.names().Status, "retention.ms=2592000000")
	})
}
