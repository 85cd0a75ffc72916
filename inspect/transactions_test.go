package inspect

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/topology"
)

// transactor enqueues jobs in transactions.
type transactor struct {
	*rig
	client *kgo.Client
}

func newTransactionRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	return newRig(t, kafkatest.Start(t), Config{}).setUp(1)
}

func (r *rig) transactor() transactor {
	return transactor{rig: r, client: r.kafka.NewClient(kgo.TransactionalID(kafkatest.Name()), kgo.TransactionTimeout(kafkatest.Patience))}
}

// begin writes each job in a batch of its own.
func (x transactor) begin(at time.Time, ids ...string) transactor {
	x.t.Helper()
	must(x.t, x.client.BeginTransaction())
	for _, id := range ids {
		job := x.letter(0, rawTask.Kind())
		job.Headers[1].Value = []byte(id)
		must(x.t, x.client.ProduceSync(x.t.Context(), &kgo.Record{Topic: x.queue.Names.Queue, Headers: job.Headers, Timestamp: at}).FirstErr())
	}
	return x
}

// end waits for the transaction's marker, which Kafka writes after it has answered.
func (x transactor) end(how kgo.TransactionEndTry) {
	x.t.Helper()
	end := func() int64 {
		ends, err := x.kafka.Admin.ListEndOffsets(x.t.Context(), x.queue.Names.Queue)
		must(x.t, err)
		return ends[x.queue.Names.Queue][0].Offset
	}
	before := end()
	must(x.t, x.client.EndTransaction(x.t.Context(), how))
	kafkatest.Eventually(x.t, "the marker is written", func() bool { return end() > before })
}

func (r *rig) wantListed(want ...string) {
	r.t.Helper()
	var got []string
	for page := (Page{Limit: 1}); ; {
		jobs, next, err := r.Jobs(r.t.Context(), Filter{}, page)
		must(r.t, err)
		for _, job := range jobs {
			got = append(got, fmt.Sprint(job.ID, " ", job.State))
		}
		if page.Cursor = next; next == "" {
			break
		}
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("the list is %q, want %q", got, want)
	}
}

func (r *rig) wantStates(want map[string]JobState) {
	r.t.Helper()
	for id, state := range want {
		job, message, err := r.JobWithMessage(r.t.Context(), id)
		must(r.t, err)
		if job.State != state || (message == nil) != (state == JobUnknown) {
			r.t.Errorf("job %q is %s with the message %v, want %s", id, job.State, message, state)
		}
	}
}

func TestAJobOfAnAbortedTransactionIsNotQueued(t *testing.T) {
	r := newTransactionRig(t)
	x, now := r.transactor(), time.Now()
	x.begin(now.Add(-time.Hour), "aborted", "tried again").end(kgo.TryAbort)
	r.wantListed()
	if stats := r.stats(); stats.Backlog != 0 || stats.OldestAge != 0 {
		t.Errorf("with only aborted jobs, the backlog is %d and %v old", stats.Backlog, stats.OldestAge)
	}

	x.begin(now, "tried again", "committed").end(kgo.TryCommit)
	x.begin(now, "committed").end(kgo.TryAbort)
	r.enqueue(1, shareq.ID("plain"))
	r.wantListed("tried again queued", "committed queued", "plain queued")
	r.wantStates(map[string]JobState{"aborted": JobUnknown, "tried again": JobQueued, "committed": JobQueued, "plain": JobQueued})
	if stats := r.stats(); stats.Backlog != 3 || stats.OldestAge >= time.Hour {
		t.Errorf("the backlog is %d and %v old, want the three new jobs", stats.Backlog, stats.OldestAge)
	}
}

func TestJobsInAndBehindAnOpenTransaction(t *testing.T) {
	for name, how := range map[string]kgo.TransactionEndTry{"committed": kgo.TryCommit, "aborted": kgo.TryAbort} {
		t.Run(name, func(t *testing.T) {
			r := newTransactionRig(t)
			open := r.transactor().begin(time.Now(), "open", "open too")
			other := r.transactor()
			other.begin(time.Now(), "aborted").end(kgo.TryAbort)
			other.begin(time.Now(), "committed").end(kgo.TryCommit)
			r.enqueue(1, shareq.ID("plain"))
			r.wantListed("open waiting", "open too waiting", "committed queued", "plain queued")
			states := map[string]JobState{"open": JobWaiting, "aborted": JobUnknown, "committed": JobQueued, "plain": JobQueued}
			r.wantStates(states)

			open.end(how)
			if how == kgo.TryCommit {
				states["open"] = JobQueued
				r.wantListed("open queued", "open too queued", "committed queued", "plain queued")
			} else {
				states["open"] = JobUnknown
				r.wantListed("committed queued", "plain queued")
			}
			r.wantStates(states)
		})
	}
}

func TestAGroupThatChoseToRunAbortedJobsHasThemQueued(t *testing.T) {
	r := newTransactionRig(t)
	isolate := func(level string) {
		r.kafka.SetGroup(r.queue.Names.Group, "share.isolation.level="+level)
		kafkatest.Eventually(t, "the group is "+level, func() bool {
			settings, err := admin.GroupSettings(t.Context(), r.kafka.Client, r.queue.Names.Group)
			return err == nil && settings[topology.Isolation].Value == level
		})
	}
	isolate("read_uncommitted")
	r.transactor().begin(time.Now().Add(-time.Hour), "aborted").end(kgo.TryAbort)
	r.transactor().begin(time.Now(), "open")
	r.wantListed("aborted queued", "open queued")
	r.wantStates(map[string]JobState{"aborted": JobQueued, "open": JobQueued})
	if stats := r.stats(); stats.Backlog != 2 || stats.OldestAge < time.Hour {
		t.Errorf("the backlog is %d and %v old, want both jobs", stats.Backlog, stats.OldestAge)
	}

	isolate("read_committed")
	r.wantStates(map[string]JobState{"aborted": JobUnknown, "open": JobWaiting})
}
