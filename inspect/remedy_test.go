package inspect

import (
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestErrorsOfAMissingTopicOrACLAreTyped(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]func(*rig) error{
		"Stats": func(r *rig) error {
			_, err := r.Stats(r.t.Context())
			return err
		},
		"Replay": func(r *rig) error {
			_, err := r.Replay(r.t.Context(), Filter{All: true}, ReplayOptions{})
			return err
		},
		"Jobs": func(r *rig) error {
			_, _, err := r.Jobs(r.t.Context(), Filter{}, Page{})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, kafkatest.StartFake(t), Config{})
			if err := call(r); !errors.Is(err, shareq.ErrMissingTopic) || errors.Is(err, shareq.ErrMissingACL) {
				t.Errorf("without topics: %v", err)
			}
			r.setUp(1).kafka.Fake.Fault(kfake.Fault{Err: kerr.TopicAuthorizationFailed, Topic: r.queue.Names.Queue, Count: -1},
				kfake.Fault{Err: kerr.TopicAuthorizationFailed, Topic: r.queue.Names.DeadLetters, Count: -1},
				kfake.Fault{Err: kerr.TopicAuthorizationFailed, Topic: r.queue.Names.Timers, Count: -1})
			if err := call(r); !errors.Is(err, shareq.ErrMissingACL) || errors.Is(err, shareq.ErrMissingTopic) {
				t.Errorf("without ACLs: %v", err)
			}
		})
	}
}

func TestAFindingsRemedyDoesNotDependOnTheWordsOfItsError(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.StartFake(t), Config{DisableTimers: true, DeadLetterTopic: "letters", Group: "a; b"}).setUp(1)
	r.kafka.Fake.Fault(kfake.Fault{Group: r.queue.Names.Group, Err: kerr.GroupAuthorizationFailed, Count: -1})
	if troubles := r.troubles(); !slices.ContainsFunc(troubles, func(f Finding) bool { return f.Remedy == `grant Read on group "a; b"` }) {
		t.Errorf("found %+v", troubles)
	}
}
