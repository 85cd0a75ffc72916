package inspect

import (
	"fmt"
	"sync"

	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

// killer kills the broker as the nth record for some topic is about to be sent.
type killer struct {
	mu    sync.Mutex
	topic string
	left  int
	kill  func()
}

func (k *killer) OnProduceRecordBuffered(record *kgo.Record) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if record.Topic != k.topic {
		return
	}
	if k.left--; k.left == 0 {
		k.kill()
	}
}

func TestChangesWhoseBrokerIsKilledMidway(t *testing.T) {
	t.Parallel()
	const each = 3 * replayBatchJobs
	private, killed := kafkatest.StartPrivate(t, 1), make(chan struct{}, 1)
	hook := &killer{kill: func() {
		private.Run("kill", "1")
		killed <- struct{}{}
	}}
	r := newRig(t, kafkatest.Connect(t, private.Brokers), Config{KafkaOptions: []kgo.Opt{kgo.WithHooks(hook)}}).setUp(1)
	names := r.queue.Names
	r.bury(2 * each)
	// throughAKill makes a change until it succeeds, and returns how many jobs its tries have reported.
	throughAKill := func(topic string, change func() (ChangeResult, error)) (done int) {
		hook.mu.Lock()
		hook.topic, hook.left = topic, each/2
		hook.mu.Unlock()
		try := func() bool {
			result, err := change()
			t.Logf("%+v: %v", result, err)
			done += result.Done
			return err == nil
		}
		first := make(chan bool)
		go func() { first <- try() }()
		kafkatest.Receive(t, "the kill", killed)
		private.Run("start", "1")
		if !kafkatest.Receive(t, "the first try", first) {
			kafkatest.Eventually(t, "the change goes through", try)
		}
		return done
	}
	count := func(state JobState) int { return len(r.list(Filter{States: []JobState{state}})) }

	// A write that is not confirmed may have arrived, so a count can be too low. It is never too high.
	replayed := throughAKill(names.Retry, func() (ChangeResult, error) {
		return r.Replay(t.Context(), Filter{Kinds: []string{"even"}}, ReplayOptions{})
	})
	copies := r.copies()
	for id, copies := range copies {
		if len(copies) > 1 {
			t.Errorf("%s was replayed %d times", id, len(copies))
		}
	}
	if len(copies) != each || replayed > each || replayed < each-replayBatchJobs || count(JobDead) != each {
		t.Errorf("%d replays are reported and %d made, and %d jobs are dead", replayed, len(copies), count(JobDead))
	}

	purged := throughAKill(names.Status, func() (ChangeResult, error) { return r.Purge(t.Context(), Filter{All: true}, ChangeOptions{}) })
	if purged > each || purged < each-replayBatchJobs || count(JobPurged) != each || count(JobDead) != 0 {
		t.Errorf("%d purges are reported and %d shown, and %d jobs are dead", purged, count(JobPurged), count(JobDead))
	}

	var specs []shareq.Spec
	var matches []Match
	for n := range each {
		id := fmt.Sprint("queued-", n)
		specs, matches = append(specs, rawTask.Spec(nil, shareq.ID(id))), append(matches, Match{ID: id})
	}
	r.send(specs...)
	throughAKill(names.Control, func() (ChangeResult, error) { return ChangeResult{}, r.Cancel(t.Context(), matches...) })
	if cancelled := count(JobCancelled); cancelled != each {
		t.Errorf("%d jobs are cancelled", cancelled)
	}
}
