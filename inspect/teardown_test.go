package inspect

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

// left returns what the cluster has of the queue, without the queue's name.
func (r *rig) left() (names []string) {
	r.t.Helper()
	ctx, client := r.t.Context(), r.kafka.Client
	topics, err := admin.ListTopics(ctx, client)
	groups, groupsErr := r.kafka.Admin.ListGroups(ctx)
	must(r.t, errors.Join(err, groupsErr))
	for _, topic := range r.queue.Names.Topics() {
		if _, exists := topics[topic.Name]; exists {
			names = append(names, "topic "+topic.Name)
		}
	}
	for _, group := range []string{r.queue.Names.Group, r.queue.Names.Retry, r.queue.Names.Timers, r.queue.Names.Gates} {
		settings, err := admin.GroupSettings(ctx, client, group)
		must(r.t, err)
		if _, exists := groups[group]; exists || len(settings.ChosenNames()) > 0 {
			names = append(names, "group "+group)
		}
	}
	return names
}

// workOff has a worker finish one job, and stop.
func (r *rig) workOff() {
	r.t.Helper()
	ran := make(chan struct{}, 9)
	stop := r.work(func(context.Context, shareq.Job[[]byte]) error {
		ran <- struct{}{}
		return nil
	})
	r.enqueue(1)
	kafkatest.Receive(r.t, "the job", ran)
	stop()
}

// tearDown waits for the broker to notice that the workers have left.
func (r *rig) tearDown(opts TeardownOptions) (steps []TeardownStep) {
	r.t.Helper()
	var err error
	defer func() { r.t.Log("the teardown has last returned", err) }()
	kafkatest.Eventually(r.t, "the workers have left", func() bool {
		steps, err = r.Teardown(r.t.Context(), opts)
		return err == nil || (!strings.Contains(err.Error(), "within a minute") && !errors.Is(err, admin.ErrUnfinished))
	})
	must(r.t, err)
	return steps
}

func TestTeardownRefusesWorkersAndJobsAndThenRemovesAll(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		refuses := func(text string, opts TeardownOptions) {
			t.Helper()
			before := r.left()
			kafkatest.Eventually(t, "it is refused for "+text, func() bool {
				_, err := r.Teardown(t.Context(), opts)
				if err == nil {
					t.Fatalf("it went ahead in spite of %s", text)
				}
				return strings.Contains(err.Error(), text)
			})
			if after := r.left(); len(after) < len(before) {
				t.Fatalf("only %q are left", after)
			}
		}
		r.enqueue(1, shareq.After(time.Hour))
		refuses("1 jobs are queued", TeardownOptions{})
		stop := r.work(func(context.Context, shareq.Job[[]byte]) error { return nil })
		kafkatest.Eventually(t, "the job is a timer", func() bool { return r.stats().WaitingTimers == 1 })
		refuses("1 worker", TeardownOptions{DiscardJobs: true})
		stop()
		refuses("1 jobs are waiting", TeardownOptions{})
		r.bury(2)
		refuses("not confirmed", TeardownOptions{DiscardJobs: true, Confirm: func(steps []TeardownStep) bool {
			if !slices.ContainsFunc(steps, func(s TeardownStep) bool { return s.Holds == "2 pending dead letters" }) {
				t.Errorf("the question has %+v", steps)
			}
			return false
		}})
		all := r.left()
		if r.tearDown(TeardownOptions{DiscardJobs: true, DryRun: true}); !slices.Equal(r.left(), all) {
			t.Fatal("a dry run removed something")
		}
		r.kafka.DeleteTopic(r.queue.Names.Queue) // as a teardown that was interrupted has
		r.tearDown(TeardownOptions{DiscardJobs: true})
		if left, again := r.left(), r.tearDown(TeardownOptions{}); left != nil || again != nil {
			t.Errorf("%q are left, and a second teardown has %+v", left, again)
		}
	})
}

func TestTeardownLooksAgainAfterItsQuestion(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		_, err := r.Teardown(t.Context(), TeardownOptions{Confirm: func([]TeardownStep) bool {
			r.enqueue(1)
			return true
		}})
		if !errors.Is(err, admin.ErrUnfinished) || !slices.Contains(r.left(), "topic "+r.queue.Names.Queue) {
			t.Errorf("it returned %v, and left %q", err, r.left())
		}
	})
}

func TestTeardownKeepsWhatOthersUse(t *testing.T) {
	commit := func(r *rig, topic string) {
		offsets := kadm.Offsets{}
		offsets.AddOffset(topic, 0, 0, -1)
		must(r.t, admin.AwaitCoordinator(r.t.Context(), func() error { return r.kafka.Admin.CommitAllOffsets(r.t.Context(), kafkatest.Name(), offsets) }))
	}
	for name, c := range map[string]struct {
		share func(*rig)
		kept  string
	}{
		"nothing":                   {func(*rig) {}, ""},
		"a consumer of the queue":   {func(r *rig) { commit(r, r.queue.Names.Queue) }, "topic Q"},
		"a consumer of the letters": {func(r *rig) { commit(r, r.queue.Names.DeadLetters) }, "topic Q.dlq, topic Q.dlq.ledger"},
		"a group that is only set up": {func(r *rig) {
			newRig(r.t, r.kafka, Config{Queue: r.queue.Names.Queue, Group: kafkatest.Name()}).setUp(0)
		}, "topic Q"},
		"a group without timers": {func(r *rig) {
			newRig(r.t, r.kafka, Config{Queue: r.queue.Names.Queue, Group: kafkatest.Name(), DisableTimers: true}).setUp(0).workOff()
		}, "topic Q"},
		"another queue of the group": {func(r *rig) {
			newRig(r.t, r.kafka, Config{Group: r.queue.Names.Group}).setUp(1)
		}, "group Q"},
		"another program's dead letters": {func(r *rig) {
			r.kafka.Produce(&kgo.Record{Topic: r.queue.Names.DeadLetters, Value: []byte("theirs")})
		}, "topic Q.dlq, topic Q.dlq.ledger"},
		"another queue's letters": {func(r *rig) {
			letter := r.letter(0, "raw")
			letter.Queue = "other"
			r.kafka.Produce(letter.Record(r.queue.Names.DeadLetters))
		}, "topic Q.dlq, topic Q.dlq.ledger"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.workOff()
				c.share(r)
				steps := r.tearDown(TeardownOptions{DiscardJobs: name == "a group without timers"})
				if left := strings.ReplaceAll(strings.Join(r.left(), ", "), r.queue.Names.Queue, "Q"); left != c.kept {
					t.Errorf("%q are left, want %q; the steps are %+v", left, c.kept, steps)
				}
			})
		})
	}
}

func TestTeardownGoesOnWhereTheTopicStaysAndTheGroupIsGone(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.workOff()
		newRig(t, r.kafka, Config{Queue: r.queue.Names.Queue, Group: kafkatest.Name()}).setUp(0)
		kafkatest.Eventually(t, "the group is gone, as after a teardown that was interrupted", func() bool {
			return admin.DeleteGroup(t.Context(), r.kafka.Client, r.queue.Names.Group) == nil
		})
		r.tearDown(TeardownOptions{})
		if _, err := r.Teardown(t.Context(), TeardownOptions{}); err != nil || !slices.Equal(r.left(), []string{"topic " + r.queue.Names.Queue}) {
			t.Errorf("%q are left, and a second teardown gives %v", r.left(), err)
		}
	})
}

func TestTeardownKeepsADeadLetterTopicThatWasNamed(t *testing.T) {
	kafkatest.Run(t, func(t *testing.T, kafka *kafkatest.Cluster) {
		r := newRig(t, kafka, Config{DeadLetterTopic: kafka.Topic(1)}).setUp(1)
		r.tearDown(TeardownOptions{})
		if letters := "topic " + r.queue.Names.DeadLetters; !slices.Equal(r.left(), []string{letters, letters + ".ledger"}) {
			t.Errorf("%q are left", r.left())
		}
	})
}

func TestTeardownOfAQueueWithoutTimersKeepsATopicThatOnlyHasSuchAName(t *testing.T) {
	kafkatest.Run(t, func(t *testing.T, kafka *kafkatest.Cluster) {
		r := newRig(t, kafka, Config{DisableTimers: true}).setUp(1)
		theirs := r.queue.Names.Queue + ".retry"
		kafka.CreateTopic(theirs, 1)
		r.tearDown(TeardownOptions{})
		if _, err := admin.CheckTopic(t.Context(), kafka.Client, theirs); err != nil || r.left() != nil {
			t.Errorf("%q are left, and the other topic gives %v", r.left(), err)
		}
	})
}
