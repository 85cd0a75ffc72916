package stress

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
)

const (
	// batchVariable makes a process the sender of one batch, whose members have this number and work.
	batchVariable = "STRESS_BATCH"
	batchID       = "batch"
)

var callbackTask = shareq.NewTask[[]byte]("callback")

func clientFromEnv(opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(opts, kgo.SeedBrokers(strings.Split(os.Getenv("SHAREQ_BROKERS"), ",")...))...)
}

// runBatchSender is ready once it has sent, and stays so that its memory can be read.
func runBatchSender() error {
	var size int
	var work time.Duration
	if _, err := fmt.Sscan(os.Getenv(batchVariable), &size, &work); err != nil {
		return err
	}
	client, err := clientFromEnv()
	if err != nil {
		return err
	}
	queue, err := shareq.NewQueue(client, os.Getenv("SHAREQ_QUEUE"))
	if err != nil {
		return err
	}
	_, err = queue.SendBatch(context.Background(), batchID, func(yield func(shareq.Spec) bool) {
		for job := range size {
			if !yield(task.Spec(incompressible(100), shareq.ID(strconv.Itoa(job)), works(work))) {
				return
			}
		}
	}, callbackTask.Spec(nil))
	if err == nil {
		newEventWriter(false).write(ready, "0")
		followParent(make(chan struct{}))
	}
	return err
}

func (q *queue) sendBatch(size int, work time.Duration) *process {
	q.enqueued = size
	return q.spawn(fmt.Sprintf("%s=%d %d", batchVariable, size, work))
}

// awaitCallbacks returns the callback's runs, each of which must have come after all members and with their number.
func (q *queue) awaitCallbacks() []event {
	q.await("the callback has run", func() bool {
		return slices.ContainsFunc(q.processes, func(p *process) bool { return p.count(calledBack) > 0 })
	})
	q.await("the queue is empty", q.isEmpty)
	callbacks := slices.Collect(q.ledger.find(calledBack, jobs{0, 1 << 30}))
	for _, callback := range callbacks {
		before := make([]bool, q.enqueued)
		for e := range q.ledger.find(succeeded, q.all()) {
			before[e.job] = before[e.job] || e.at.Before(callback.at)
		}
		if callback.job != q.enqueued || slices.Contains(before, false) {
			q.b.Errorf("a callback counts %d members; the first that had not succeeded is %d", callback.job, slices.Index(before, false))
		}
	}
	q.report(float64(len(callbacks)), "callbacks")
	q.wantNoLossOrLetter()
	return callbacks
}

// BenchmarkALargeBatch has one worker, which so is the owner too.
func BenchmarkALargeBatch(b *testing.B) {
	for _, size := range []int{100_000, 300_000, 1_000_000} {
		b.Run(fmt.Sprint("members=", size), func(b *testing.B) {
			q := newQueue(b, 8)
			owner := q.spawnGroup(1, "SHAREQ_CONCURRENCY=100", bufferVariable+"=1")[0]
			began, sender := time.Now(), q.sendBatch(size, 0)
			callbacks := q.awaitCallbacks()
			if len(callbacks) != 1 {
				b.Errorf("the callback ran %d times", len(callbacks))
			}
			q.report(callbacks[0].at.Sub(began).Seconds(), "s")
			q.report(sender.peakMiB(), "MiB-sender")
			q.report(owner.peakMiB(), "MiB-owner")
		})
	}
}

// BenchmarkABatchThroughKills kills one of three workers after each 5,000 members, the last time as the batch ends.
func BenchmarkABatchThroughKills(b *testing.B) {
	const size, kills = 100_000, 20
	settings := []string{"SHAREQ_CONCURRENCY=100", "SHAREQ_LEASE=5s"}
	q := newQueue(b, 8)
	group := q.spawnGroup(3, settings...)
	q.sendBatch(size, 50*time.Millisecond)
	for kill := range kills {
		q.await("more members have ended", func() bool { return q.ledger.endedJobs() >= (kill+1)*size/kills })
		group[kill%3].kill()
		group[kill%3] = q.spawn(settings...)
	}
	q.awaitCallbacks()
	q.report(float64(q.ledger.count(succeeded, q.all())-size), "repeats")
}
