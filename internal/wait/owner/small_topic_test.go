package owner

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wait"
)

func TestTimersThatEachFitAreSetAndFired(t *testing.T) {
	t.Parallel()
	const n, limit = 50, "max.message.bytes=15000" // less than a batch of the writer's
	r := newRig(t, kafkatest.Start(t), 1, limit)
	r.target = r.Topic(1, limit)
	oversized := make(chan error, 1)
	r.writer.start(t.Context(), random(20_000, time.Now()), func(err error) { oversized <- err })
	r.setEach(n, func(int) wait.Timer { return random(10_000, time.Now()) })
	if err := kafkatest.Receive(t, "the answer", oversized); !errors.Is(err, kerr.MessageTooLarge) {
		t.Errorf("a timer that does not fit gave %v", err)
	}
	owner := r.own()
	r.awaitCount(wait.Counts{})
	if fired := r.fired(); len(fired) != n || r.arrived() != n || owner.Problem() != nil {
		t.Errorf("%d timers fired, %d times in all; the problem is %v", len(fired), r.arrived(), owner.Problem())
	}
}

func TestARefusedBatchLeavesTheWritesOfAKeyInOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), 1, "max.message.bytes=15000")
	const n = 100
	results := make(chan error, 2*n)
	for range n {
		timer := random(10_000, time.Now().Add(time.Hour))
		r.writer.start(t.Context(), timer, func(err error) { results <- err })
		r.writer.start(t.Context(), wait.Deletion(timer.Key), func(err error) { results <- err })
	}
	for range 2 * n {
		must(t, kafkatest.Receive(t, "an answer", results))
	}
	if got := r.count(); got != (wait.Counts{}) {
		t.Errorf("the topic has %+v", got)
	}
}
