package inspect

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/jobview"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
)

// An owner sends a job on before it removes its timer, or its entry at a gate.
func TestAJobThatIsBeingSentOnIsListedOnce(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.setTimer(0, -time.Minute, false, "")
		r.setTimer(1, -time.Second, false, "")
		due, _, err := r.jobs.List(t.Context(), new(Filter).compile(), jobview.Page{})
		must(t, err)
		r.kafka.Produce(due[0].Copy.Record(r.queue.Names.Retry))
		var ids []string
		for _, job := range r.list(Filter{}) {
			ids = append(ids, job.ID)
		}
		wantIDs(t, ids, 0, 1)
	})
}

// A worker that dies after it has set a retry's timer leaves the job's record in the backlog.
func TestAJobInTwoStoresIsListedWhereItHasGotTo(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.enqueue(1)
		queued, _, err := r.jobs.List(t.Context(), new(Filter).compile(), jobview.Page{})
		must(t, err)
		writer, err := waitlog.NewWriter(r.queue.Connection, r.queue.Names.Timers)
		must(t, err)
		defer writer.Close()
		job := *queued[0].Copy
		job.Attempts, job.Error, job.Due = 1, "no luck", time.Now().Add(time.Hour)
		must(t, writer.Write(t.Context(), wait.Timer{Key: wait.NewKey(), Due: job.Due, Record: job.Record(r.queue.Names.Retry)}))
		alone := r.awaitState(job.ID, JobRetrying)
		if listed := r.list(Filter{}); len(listed) != 1 || listed[0].State != alone.State || listed[0].Position != alone.Position {
			t.Errorf("the job is %s at %v, and listed as %+v", alone.State, alone.Position, listed)
		}
	})
}

// afterRequest is a hook that calls a function after each request of a client.
type afterRequest func()

func (f afterRequest) OnBrokerWrite(kgo.BrokerMetadata, int16, int, time.Duration, time.Duration, error) {
	f()
}

// A listing looks at the backlogs again once it finds that a job has left them, as the earlier one with this id has.
func TestAJobThatIsPassedOnAtAnyMomentOfAListingIsListedOnce(t *testing.T) {
	for moment, wasPassedOn := int64(1), true; wasPassedOn && !t.Failed(); moment++ {
		kafkatest.InFakeTime(t, func(t *testing.T, kafka *kafkatest.Cluster) {
			var requestsLeft atomic.Int64
			var passOn *kgo.Record
			r := newRig(t, kafka, Config{KafkaOptions: []kgo.Opt{kgo.WithHooks(afterRequest(func() {
				if requestsLeft.Add(-1) == 0 {
					kafka.Produce(passOn)
				}
			}))}}).setUp(1)
			r.joinFull(r.queue.Names.Queue)
			r.enqueue(1, shareq.ID("same"))
			r.enqueue(1, shareq.ID("same"))
			queued, _, err := r.jobs.List(t.Context(), new(Filter).compile(), jobview.Page{})
			must(t, err)
			kafka.Produce(queued[0].Copy.Record(r.queue.Names.Retry))
			passOn = queued[1].Copy.Record(r.queue.Names.Retry)

			requestsLeft.Store(moment)
			listed := r.list(Filter{})
			if wasPassedOn = requestsLeft.Swap(0) <= 0; len(listed) != 2 {
				t.Errorf("one of two jobs was passed on after request %d, and %d are listed", moment, len(listed))
			}
		})
	}
}

func TestAJobThatEndsWhileAPageIsReadIsListedAsEnded(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.enqueue(1)
		id := r.list(Filter{})[0].ID
		// The first report comes when the backlog has been read, and before the dead letters are.
		fail := sync.OnceFunc(func() {
			defer r.work(func(context.Context, shareq.Job[[]byte]) error { return shareq.Permanent(errors.New("no luck")) })()
			r.awaitState(id, JobDead)
		})
		listed, _, err := r.jobs.List(t.Context(), new(Filter).compile(), jobview.Page{Progress: func(int64, int64) { fail() }})
		must(t, err)
		if len(listed) != 1 || listed[0].State != status.Dead {
			t.Errorf("the page has %d jobs, and the first is %s", len(listed), listed[0].State)
		}
	})
}
