package outbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/sqltest"
	"github.com/shareq-go/shareq/outbox"
)

// hungBroker is a kgo hook that keeps one broker's answers to writes from the client.
type hungBroker struct {
	node    int32
	answers chan struct{} // closed when the broker recovers
}

func (h hungBroker) OnBrokerRead(broker kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.Produce.Int16() && broker.NodeID == h.node {
		<-h.answers
	}
}

// clientWithHungBroker returns a client that takes a key for the number of its partition.
func (r *rig) clientWithHungBroker(node int32) (client *kgo.Client, recoverBroker func()) {
	hung := hungBroker{node: node, answers: make(chan struct{})}
	byNumber := kgo.BasicConsistentPartitioner(func(string) func(*kgo.Record, int) int {
		return func(record *kgo.Record, _ int) int {
			partition, _ := strconv.Atoi(string(record.Key)) // any other key is for the first
			return partition
		}
	})
	client = r.NewClient(kgo.WithHooks(hung), kgo.RecordPartitioner(byNumber))
	recoverBroker = sync.OnceFunc(func() { close(hung.answers) })
	r.t.Cleanup(recoverBroker)
	return client, recoverBroker
}

// spreadQueue returns a queue with one partition on the broker of the rig's queue and one on another broker.
func (r *rig) spreadQueue() (queue *shareq.Queue, near, far shareq.EnqueueOption, farBroker int32) {
	brokers, err := r.Admin.ListBrokers(r.t.Context())
	kafkatest.Must(r.t, err)
	if len(brokers) == 1 {
		r.t.Skip("it needs several brokers")
	}
	queue = r.queueOf(r.Topic(40))
	topics, err := r.Admin.ListTopics(r.t.Context(), queue.Name(), r.queue.Name())
	kafkatest.Must(r.t, err)
	for number, partition := range topics[queue.Name()].Partitions {
		key := shareq.Key(strconv.Itoa(int(number)))
		if partition.Leader == topics[r.queue.Name()].Partitions[0].Leader {
			near = key
		} else {
			far, farBroker = key, partition.Leader
		}
	}
	return queue, near, far, farBroker
}

func (r *rig) add(queue *shareq.Queue, specs ...shareq.Spec) {
	r.t.Helper()
	_, err := r.db.Dialect.Add(r.t.Context(), r.db, queue, specs...)
	kafkatest.Must(r.t, err)
}

func TestAHungBrokerRepeatsNoJobAndHoldsUpOnlyItsOwn(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, r *rig) {
		spread, near, far, farBroker := r.spreadQueue()
		client, recoverBroker := r.clientWithHungBroker(farBroker)
		r.commit(job("healthy 1"))
		r.add(spread, job("far 0", far))
		r.exec("UPDATE shareq_outbox SET key_hash = NULL") // a row need not have one
		r.add(spread, job("far 1", far), job("near 1", near))
		relay := r.relay(r.db.DB, client)
		relay.awaitMetric("failures_total", 1)
		r.awaitRows(2)

		r.commit(job("healthy 2"))
		r.add(spread, job("far 2", far), job("near 2", near))
		r.awaitRows(3)
		recoverBroker()
		r.awaitRows(0)

		r.wantEnqueued("healthy 1", "healthy 2")
		got := map[string][]string{}
		r.queue = spread
		for _, job := range r.jobs() {
			place, number, _ := strings.Cut(job.ID, " ")
			got[place] = append(got[place], number)
		}
		if diff := cmp.Diff(map[string][]string{"far": {"0", "1", "2"}, "near": {"1", "2"}}, got); diff != "" {
			t.Errorf("the queue on two brokers (-want +got):\n%s", diff)
		}
	})
}

func TestAWriteThatIsAnsweredLateIsNotRepeated(t *testing.T) {
	t.Parallel()
	r := newRig(t, sqltest.Open(t, outbox.PostgreSQL))
	topics, err := r.Admin.ListTopics(t.Context(), r.queue.Name())
	kafkatest.Must(t, err)
	client, recoverBroker := r.clientWithHungBroker(topics[r.queue.Name()].Partitions[0].Leader)
	r.commit(job("late"))
	r.relay(r.db.DB, client).awaitMetric("failures_total", 1)
	recoverBroker()
	r.awaitRows(0)
	r.wantEnqueued("late")
}

func TestARelayThatStopsDuringAHangDeletesWhatWasConfirmed(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, r *rig) {
		spread, _, far, farBroker := r.spreadQueue()
		client, _ := r.clientWithHungBroker(farBroker)
		r.commit(job("healthy"))
		r.add(spread, job("far", far))
		relay := r.relay(r.db.DB, client)
		kafkatest.Eventually(t, "the healthy job has arrived", func() bool { return len(r.jobs()) > 0 })
		relay.stop()
		r.start()
		r.awaitRows(0)
		r.wantEnqueued("healthy")
	})
}

func TestARelayThatStopsWaitsForASlowBroker(t *testing.T) {
	t.Parallel()
	r := newRig(t, sqltest.Open(t, outbox.PostgreSQL))
	topics, err := r.Admin.ListTopics(t.Context(), r.queue.Name())
	kafkatest.Must(t, err)
	client, recoverBroker := r.clientWithHungBroker(topics[r.queue.Name()].Partitions[0].Leader)
	r.commit(job("late"))
	relay := r.relay(r.db.DB, client)
	kafkatest.Eventually(t, "the job has arrived", func() bool { return len(r.jobs()) > 0 })
	time.AfterFunc(3*time.Second, recoverBroker)
	relay.stop()
	r.start()
	r.awaitRows(0)
	r.wantEnqueued("late")
}

const relayPrivileges = "SELECT, UPDATE, DELETE"

func (r *rig) roleWith(privileges string) (role string, db *sql.DB) {
	r.t.Helper()
	role, db = r.db.NewRole(r.t)
	r.exec("GRANT " + privileges + " ON shareq_outbox TO " + role)
	return role, db
}

func TestTheDocumentedGrantsSuffice(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, r *rig) {
		page, err := os.ReadFile("../docs/outbox.md")
		kafkatest.Must(t, err)
		for _, privileges := range []string{"INSERT", relayPrivileges} {
			if !strings.Contains(string(page), "GRANT "+privileges+" ON shareq_outbox") {
				t.Errorf("the manual does not grant %s", privileges)
			}
		}
		_, service := r.roleWith("INSERT")
		_, err = r.db.Dialect.Add(t.Context(), service, r.queue, job("granted"))
		kafkatest.Must(t, err)
		r.exec("INSERT INTO shareq_outbox (topic, job_id, record) VALUES ('" + r.queue.Name() + "', 'garbage', 'garbage')")
		_, db := r.roleWith(relayPrivileges)
		relay := r.relay(db, r.Client)
		relay.awaitMetric("rows refused", 1)
		r.wantEnqueued("granted")
	})
}

func TestARelayThatLacksAPrivilegeDoesNotStart(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, r *rig) {
		r.commit(job("waits"))
		for _, privileges := range []string{"SELECT", "SELECT, UPDATE", "SELECT, DELETE", "UPDATE, DELETE"} {
			_, db := r.roleWith(privileges)
			// A relay that starts is stopped at its first write.
			ctx, stop := context.WithTimeout(t.Context(), kafkatest.Patience)
			client := r.NewClient(kgo.WithHooks(onProduced(stop)))
			err := outbox.Relay(ctx, outbox.RelayConfig{Dialect: r.db.Dialect, DB: db, Client: client})
			stop()
			if err == nil || !strings.Contains(err.Error(), "GRANT "+relayPrivileges) {
				t.Errorf("with %s, the relay returns %v", privileges, err)
			}
		}
		r.wantEnqueued()
	})
}

// startWithRole returns a relay that has passed its start, and has enqueued the job "first".
func (r *rig) startWithRole() (_ relay, role string) {
	role, db := r.roleWith(relayPrivileges)
	relay := r.relay(db, r.Client)
	r.commit(job("first"))
	r.awaitRows(0)
	return relay, role
}

func TestJobsAreSentOnceWhileTheirRowsCannotBeDeleted(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, r *rig) {
		relay, role := r.startWithRole()
		r.exec("REVOKE DELETE ON shareq_outbox FROM " + role)
		r.commit(job("once"))
		relay.awaitMetric("failures_total", 2)
		r.wantEnqueued("first", "once")

		// After a failover or a restore, another job can have the id of a row that was sent.
		tx := r.begin(job("same row"))
		renumber := "UPDATE shareq_outbox SET id = 2"
		if r.db.Dialect == outbox.PostgreSQL {
			renumber = `WITH moved AS (DELETE FROM shareq_outbox RETURNING *) INSERT INTO shareq_outbox
				OVERRIDING SYSTEM VALUE SELECT 2, topic, job_id, key_hash, record FROM moved`
		}
		for _, statement := range []string{"DELETE FROM shareq_outbox WHERE id = 2", renumber} {
			_, err := tx.ExecContext(t.Context(), statement)
			kafkatest.Must(t, err)
		}
		kafkatest.Must(t, tx.Commit())
		r.exec("GRANT DELETE ON shareq_outbox TO " + role)
		r.awaitRows(0)
		r.wantEnqueued("first", "once", "same row")
	})
}

func TestADeleteThatLeavesItsRowsIsAFailure(t *testing.T) {
	t.Parallel()
	r := newRig(t, sqltest.Open(t, outbox.PostgreSQL))
	relay, _ := r.startWithRole()
	r.exec(`ALTER TABLE shareq_outbox ENABLE ROW LEVEL SECURITY;
		CREATE POLICY reads ON shareq_outbox FOR SELECT USING (true);
		CREATE POLICY locks ON shareq_outbox FOR UPDATE USING (true)`)
	r.commit(job("once"))
	kafkatest.Eventually(t, "the relay has tried twice", func() bool {
		metrics := relay.metrics()
		return metrics["shareq_outbox_failures_total"] >= 2 || metrics["shareq_outbox_relayed_jobs_total"] > 2
	})
	r.wantEnqueued("first", "once")
}

func TestTheDatabaseFreesAFrozenRelaysRowsAfterAMinute(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, r *rig) {
		// A trigger sees the setting that is in force while the relay holds its rows.
		setting := "@@session.wait_timeout"
		trigger := "CREATE TRIGGER note BEFORE DELETE ON shareq_outbox FOR EACH ROW INSERT INTO noted VALUES (%s)"
		if r.db.Dialect == outbox.PostgreSQL {
			setting = "extract(epoch FROM current_setting('idle_in_transaction_session_timeout')::interval)::int"
			trigger = "CREATE RULE note AS ON DELETE TO shareq_outbox DO ALSO INSERT INTO noted VALUES (%s)"
		}
		r.exec("CREATE TABLE noted (seconds int)")
		r.exec(fmt.Sprintf(trigger, setting))
		db, err := sql.Open(r.db.Driver, r.db.Source)
		kafkatest.Must(t, err)
		defer db.Close()
		db.SetMaxOpenConns(1)
		ask := func(query string) (seconds int) {
			kafkatest.Must(t, db.QueryRowContext(t.Context(), query).Scan(&seconds))
			return seconds
		}

		before := ask("SELECT " + setting)
		r.commit(job("any"))
		relay := r.relay(db, r.Client)
		r.awaitRows(0)
		relay.stop()
		got := []int{ask("SELECT max(seconds) FROM noted"), ask("SELECT " + setting)}
		if want := []int{60, before}; !slices.Equal(got, want) {
			t.Errorf("the timeouts in a round and after it are %v, want %v", got, want)
		}
	})
}
