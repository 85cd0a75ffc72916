package partlog

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

// eachTopic runs a test for the owned topic and for the target.
func eachTopic(t *testing.T, test func(t *testing.T, topicOf func(Config) string)) {
	t.Run("log", func(t *testing.T) { test(t, func(cfg Config) string { return cfg.Topic }) })
	t.Run("target", func(t *testing.T) { test(t, func(cfg Config) string { return cfg.Target }) })
}

func wantRestart(t *testing.T, owner *Owner, text string) {
	t.Helper()
	if err := owner.Problem(); !errors.Is(err, ErrNeedsRestart) || !strings.Contains(err.Error(), text) {
		t.Errorf("the problem is %v, want a restart because %s", err, text)
	}
}

func TestDeletedTopicNeedsARestart(t *testing.T) {
	eachTopic(t, func(t *testing.T, topicOf func(Config) string) {
		simulate(t, func(t *testing.T, f *fixture) {
			owner, _ := f.own()
			must(t, f.Fake.DeleteTopic(topicOf(f.cfg)))
			time.Sleep(watchInterval + deletedAfter + time.Second)
			wantRestart(t, owner, fmt.Sprintf("%q was deleted,", topicOf(f.cfg)))
		})
	})
}

func TestRecreatedTopicNeedsARestartAndIsLeftToOthers(t *testing.T) {
	t.Parallel()
	eachTopic(t, func(t *testing.T, topicOf func(Config) string) {
		t.Parallel()
		f := newFixture(t, kafkatest.Start(t))
		owner, _ := f.own()
		topic := topicOf(f.cfg)
		_, err := f.Admin.DeleteTopic(t.Context(), topic)
		must(t, err)
		f.CreateTopic(topic, 1)
		kafkatest.Eventually(t, "the owner has noticed", func() bool {
			owner.Refresh(t.Context())
			return errors.Is(owner.Problem(), ErrNeedsRestart)
		})
		f.own()
		wantRestart(t, owner, fmt.Sprintf("%q was deleted and recreated", topic))
	})
}

func TestTopicThatIsUnknownForAMomentNeedsNoRestart(t *testing.T) {
	eachTopic(t, func(t *testing.T, topicOf func(Config) string) {
		simulate(t, func(t *testing.T, f *fixture) {
			owner, state := f.own()
			for range 3 {
				outage := f.Fake.Fault(kfake.Fault{Topic: topicOf(f.cfg), Err: kerr.UnknownTopicOrPartition, Count: -1})
				time.AfterFunc(10*time.Second, outage.Remove)
				for range 200 {
					time.Sleep(100 * time.Millisecond)
					if err := owner.Problem(); errors.Is(err, ErrNeedsRestart) {
						t.Fatal(err)
					}
				}
			}
			f.put("a", "1")
			f.want(state, "map[a:1]", 0)
			must(t, owner.Problem())
		})
	})
}

func TestTopicThatWasDeletedBeforeTheStartNeedsARestartUntilItIsBack(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		must(t, f.Fake.DeleteTopic(f.cfg.Topic))
		owner, _ := f.start()
		time.Sleep(deletedAfter + 5*time.Second)
		wantRestart(t, owner, "was deleted,")
		f.CreateTopic(f.cfg.Topic, 1)
		kafkatest.Eventually(t, "the owner works", func() bool { return owner.Problem() == nil && len(owner.States()) == 1 })
	})
}
