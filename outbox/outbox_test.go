package outbox_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/hex"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/sqltest"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/outbox"
)

func TestMain(m *testing.M) {
	kafkatest.TuneTests()
	goleak.VerifyTestMain(m)
}

var task = shareq.NewTask[[]byte]("task")

func job(id string, opts ...shareq.EnqueueOption) shareq.Spec {
	return task.Spec([]byte("payload"), append(opts, shareq.ID(id))...)
}

// rig is a database and a queue of one partition.
type rig struct {
	*kafkatest.Cluster
	t     *testing.T
	db    *sqltest.Database
	queue *shareq.Queue
}

func onEachDatabase(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	for _, server := range sqltest.Servers {
		t.Run(server.Name, func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t, server.Open(t)))
		})
	}
}

func newRig(t *testing.T, db *sqltest.Database) *rig {
	r := &rig{t: t, db: db, Cluster: kafkatest.Start(t)}
	r.queue = r.queueOf(r.Topic(1, "max.message.bytes=100000"))
	return r
}

func (r *rig) queueOf(topic string, opts ...shareq.QueueOption) *shareq.Queue {
	queue, err := shareq.NewQueue(r.Client, topic, opts...)
	kafkatest.Must(r.t, err)
	return queue
}

func (r *rig) begin(specs ...shareq.Spec) *sql.Tx {
	r.t.Helper()
	tx, err := r.db.BeginTx(r.t.Context(), &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	kafkatest.Must(r.t, err)
	_, err = r.db.Dialect.Add(r.t.Context(), tx, r.queue, specs...)
	kafkatest.Must(r.t, err)
	return tx
}

func (r *rig) commit(specs ...shareq.Spec) {
	r.t.Helper()
	kafkatest.Must(r.t, r.begin(specs...).Commit())
}

func (r *rig) exec(statement string) {
	r.t.Helper()
	_, err := r.db.ExecContext(r.t.Context(), statement)
	kafkatest.Must(r.t, err)
}

type relay struct {
	t        *testing.T
	registry *prometheus.Registry
	stop     func()
}

func (r *rig) relay(db *sql.DB, client *kgo.Client) relay {
	ctx, cancel := context.WithCancel(r.t.Context())
	registry, ended := prometheus.NewPedanticRegistry(), make(chan struct{})
	go func() {
		defer close(ended)
		cfg := outbox.RelayConfig{Dialect: r.db.Dialect, DB: db, Client: client, Metrics: registry, Logger: slog.New(slog.NewTextHandler(r.t.Output(), nil))}
		if err := outbox.Relay(ctx, cfg); err != nil {
			r.t.Error(err)
		}
	}()
	stop := func() {
		cancel()
		kafkatest.Receive(r.t, "the relay to stop", ended)
	}
	r.t.Cleanup(stop)
	return relay{r.t, registry, stop}
}

func (r *rig) start() relay { return r.relay(r.db.DB, r.Client) }

// metrics returns the series by their names and label values.
func (r relay) metrics() map[string]float64 {
	families, err := r.registry.Gather()
	kafkatest.Must(r.t, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, series := range family.Metric {
			name := family.GetName()
			for _, label := range series.Label {
				name += " " + label.GetValue()
			}
			values[name] = series.GetCounter().GetValue() + series.GetGauge().GetValue()
		}
	}
	return values
}

func (r relay) awaitMetric(name string, least float64) {
	r.t.Helper()
	kafkatest.Eventually(r.t, name+" has grown", func() bool { return r.metrics()["shareq_outbox_"+name] >= least })
}

func (r *rig) awaitRows(n int) {
	r.t.Helper()
	kafkatest.Eventually(r.t, fmt.Sprint(n, " rows wait"), func() bool {
		var rows int
		kafkatest.Must(r.t, r.db.QueryRowContext(r.t.Context(), "SELECT count(*) FROM shareq_outbox WHERE refused IS NULL").Scan(&rows))
		return rows == n
	})
}

func (r *rig) jobs() (jobs []wire.Job) {
	for _, record := range r.Records(r.queue.Name()) {
		job, err := wire.ParseJob(record)
		kafkatest.Must(r.t, err)
		jobs = append(jobs, job)
	}
	return jobs
}

func (r *rig) wantEnqueued(want ...string) {
	r.t.Helper()
	var got []string
	for _, job := range r.jobs() {
		got = append(got, job.ID)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		r.t.Fatalf("the queue (-want +got):\n%.1000s", diff)
	}
}

func TestOnlyCommittedJobsAreEnqueuedHoweverLateTheyCommit(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, r *rig) {
		relay := r.start()
		late, rolledBack := r.begin(job("late")), r.begin(job("rolled back"))
		r.commit(job("it's; \\ ü"))
		r.awaitRows(0)
		kafkatest.Must(t, rolledBack.Rollback())
		kafkatest.Must(t, late.Commit())
		r.awaitRows(0)
		r.wantEnqueued("it's; \\ ü", "late")
		relay.awaitMetric("relayed_jobs_total", 2)
	})
}

func TestAJobArrivesAsItWouldFromSend(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, r *rig) {
		r.queue = r.queueOf(r.queue.Name(), shareq.WithEnqueueHook(func(_ context.Context, record *kgo.Record) func(error) {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: "traceparent", Value: []byte("00-ab")}, kgo.RecordHeader{Key: "null"})
			return nil
		}))
		spec := job("id", shareq.Key("\x00\xff"), shareq.At(time.Now().Add(time.Hour))).Then(job("link"))
		_, err := r.queue.Send(t.Context(), spec)
		kafkatest.Must(t, err)
		if _, err := r.db.Dialect.Add(t.Context(), r.db, r.queue, job("beside a bad one"), shareq.Spec{}); err == nil || !strings.Contains(err.Error(), "job 1") {
			t.Errorf("an empty spec gives %v", err)
		}
		r.commit(spec)
		r.start()
		r.awaitRows(0)
		r.wantEnqueued("id", "id")
		records := r.Records(r.queue.Name())
		sent, relayed := records[0], records[1]
		if diff := cmp.Diff([]any{sent.Key, sent.Value, sent.Headers}, []any{relayed.Key, relayed.Value, relayed.Headers[:len(relayed.Headers)-1]}); diff != "" {
			t.Errorf("the record (-sent +relayed):\n%s", diff)
		}
	})
}

func TestPgxTransactionsAddJobs(t *testing.T) {
	t.Parallel()
	r := newRig(t, sqltest.Open(t, outbox.PostgreSQL))
	conn, err := pgx.Connect(t.Context(), r.db.Source)
	kafkatest.Must(t, err)
	defer conn.Close(t.Context())
	kafkatest.Must(t, pgx.BeginFunc(t.Context(), conn, func(tx pgx.Tx) error {
		_, err := outbox.PostgreSQL.Add(t.Context(), outbox.Pgx(tx), r.queue, job("plain"), job("keyed", shareq.Key("k")))
		return err
	}))
	r.start()
	r.awaitRows(0)
	r.wantEnqueued("plain", "keyed")
}

func TestAKeyWaitsForTheRelayThatIsAheadAndHoldsUpNoOther(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, r *rig) {
		var specs []shareq.Spec
		var ids []string
		for i := range 2500 { // over a round
			ids = append(ids, strconv.Itoa(i))
			specs = append(specs, job(ids[i], shareq.Key("k")))
		}
		r.commit(append(specs, job("other", shareq.Key("other key")), job("plain"))...)
		ahead := r.begin()
		var id int
		kafkatest.Must(t, ahead.QueryRowContext(t.Context(), "SELECT id FROM shareq_outbox WHERE id = 2 FOR UPDATE").Scan(&id))
		r.start()
		r.awaitRows(len(ids) - 1)
		r.wantEnqueued("0", "other", "plain")
		kafkatest.Must(t, ahead.Rollback())
		r.start()
		r.start()
		r.awaitRows(0)
		r.wantEnqueued(slices.Concat([]string{"0", "other", "plain"}, ids[1:])...)
	})
}

func TestAJobWhoseKeyIsItsIDKeepsItsPlace(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, r *rig) {
		r.commit(
			job("order-7", shareq.Key("order-7")), job("order-8"), job("order-9/created", shareq.Key("order-9")),
			job("order-7/paid", shareq.Key("order-7")), job("order-8/paid", shareq.Key("order-8")), job("order-9"),
			job("other"),
		)
		ahead := r.begin()
		for row := 1; row <= 3; row++ {
			lock := fmt.Sprintf("SELECT id FROM shareq_outbox WHERE id = %d FOR UPDATE", row)
			kafkatest.Must(t, ahead.QueryRowContext(t.Context(), lock).Scan(new(int)))
		}
		r.start().awaitMetric("relayed_jobs_total", 1)
		kafkatest.Must(t, ahead.Rollback())
		r.awaitRows(0)
		r.wantEnqueued("other", "order-7", "order-8", "order-9/created", "order-7/paid", "order-8/paid", "order-9")
	})
}

func TestAnOpenTransactionHoldsUpNoRelay(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, r *rig) {
		open := r.begin(job("open"))
		r.commit(slices.Repeat([]shareq.Spec{job("committed")}, 6)...) // for so many of so few rows, MySQL would rather scan
		r.start()
		r.awaitRows(0)
		kafkatest.Must(t, open.Rollback())
		r.wantEnqueued(slices.Repeat([]string{"committed"}, 6)...)
	})
}

func TestARowWithoutAKeyHashIsRelayed(t *testing.T) {
	onEachDatabase(t, func(_ *testing.T, r *rig) {
		r.commit(job("old"), job("older"))
		r.exec("UPDATE shareq_outbox SET key_hash = NULL")
		r.commit(job("new"))
		r.start()
		r.awaitRows(0)
		r.wantEnqueued("old", "older", "new")
	})
}

func TestARelayFollowsARecreatedTopic(t *testing.T) {
	onEachDatabase(t, func(_ *testing.T, r *rig) {
		r.relay(r.db.DB, r.NewClient())
		r.commit(job("before"))
		r.awaitRows(0)
		r.DeleteTopic(r.queue.Name())
		r.CreateTopic(r.queue.Name(), 1)
		r.commit(job("after 1", shareq.Key("k")), job("after 2", shareq.Key("k")))
		r.awaitRows(0)
		r.wantEnqueued("after 1", "after 2")
	})
}

// onProduced is a kgo hook.
type onProduced func()

func (f onProduced) OnProduceRecordUnbuffered(*kgo.Record, error) { f() }

func TestARelayThatDiesAfterProducingLeavesTheJobToAnother(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, r *rig) {
		ids, err := r.db.Dialect.Add(t.Context(), r.db, r.queue, task.Spec(nil))
		kafkatest.Must(t, err)
		db, err := sql.Open(r.db.Driver, r.db.Source)
		kafkatest.Must(t, err)
		defer db.Close()
		db.SetMaxOpenConns(1)
		ask, kill := "SELECT pg_backend_pid()", "SELECT pg_terminate_backend(%d, 10000)"
		if r.db.Dialect == outbox.MySQL {
			ask, kill = "SELECT connection_id()", "KILL %d"
		}
		var connection int
		kafkatest.Must(t, db.QueryRowContext(t.Context(), ask).Scan(&connection))
		dying := r.relay(db, r.NewClient(kgo.WithHooks(onProduced(func() {
			_, _ = r.db.ExecContext(t.Context(), fmt.Sprintf(kill, connection)) // if this fails, so does the test
			_ = db.Close()                                                      // or the relay would come back, and delete the row
		}))))
		dying.awaitMetric("failures_total", 1)
		r.start()
		r.awaitRows(0)
		r.wantEnqueued(ids[0], ids[0])
	})
}

func TestInsertsGoOnWhileKafkaDoesNotAnswer(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, r *rig) {
		producing, answer := make(chan struct{}, 1), make(chan struct{})
		stuck := r.relay(r.db.DB, r.NewClient(kgo.WithHooks(onProduced(func() {
			producing <- struct{}{}
			<-answer
		}))))
		defer close(answer)
		r.commit(job("first"))
		kafkatest.Receive(t, "the relay to hold its rows", producing)
		r.commit(job("second"))
		if failures := stuck.metrics()["shareq_outbox_failures_total"]; failures > 0 {
			t.Error("the insert has waited for the relay to give up")
		}
		stuck.awaitMetric("rows waiting", 2)
		stuck.awaitMetric("oldest_row_age_seconds", 0.1)
		stuck.stop()

		down := r.relay(r.db.DB, r.NewClient(kgo.SeedBrokers(kafkatest.HangingUp(t)), kgo.RequestRetries(0)))
		down.awaitMetric("failures_total", 1)
		r.commit(job("third"))
		down.stop()
		r.start()
		r.awaitRows(0)
		r.wantEnqueued("first", "first", "second", "third")
	})
}

func TestBadRowsAreSetAsideAndTheRestFlow(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, r *rig) {
		large := make([]byte, 200_000)
		_, _ = rand.Read(large) // never fails
		key := shareq.Key("k")
		r.commit(job("before", key), task.Spec(large, shareq.ID("large"), key), job("after", key))
		r.exec("INSERT INTO shareq_outbox (topic, job_id, record) VALUES ('" + r.queue.Name() + "', 'garbage', 'secret')")
		r.commit(job("last"))
		relay := r.start()
		r.awaitRows(0)
		r.wantEnqueued("before", "after", "last")
		for id, want := range map[string]string{"large": "MESSAGE_TOO_LARGE", "garbage": "cannot be read"} {
			var reason string
			kafkatest.Must(t, r.db.QueryRowContext(t.Context(), "SELECT refused FROM shareq_outbox WHERE job_id = '"+id+"'").Scan(&reason))
			if !strings.Contains(reason, want) {
				t.Errorf("%s is refused for %q", id, reason)
			}
		}
		relay.awaitMetric("relayed_jobs_total", 3)
		want := map[string]float64{
			"shareq_outbox_relayed_jobs_total": 3, "shareq_outbox_failures_total": 0, "shareq_outbox_oldest_row_age_seconds": 0,
			"shareq_outbox_rows waiting": 0, "shareq_outbox_rows refused": 2,
		}
		if diff := cmp.Diff(want, relay.metrics()); diff != "" {
			t.Errorf("metrics (-want +got):\n%s", diff)
		}
		for _, page := range []string{"metrics.md", "grafana-dashboard.json"} {
			text, err := os.ReadFile("../docs/" + page)
			kafkatest.Must(t, err)
			for series := range want {
				if name, _, _ := strings.Cut(series, " "); !strings.Contains(string(text), name) {
					t.Errorf("%s lacks %s", page, name)
				}
			}
		}

		roomy := r.Topic(1)
		r.exec("UPDATE shareq_outbox SET refused = NULL, topic = '" + roomy + "'")
		r.awaitRows(0)
		r.queue = r.queueOf(roomy)
		r.wantEnqueued("large")
	})
}

func TestRowsWaitForAMissingTopicOrANewerRelayAndHoldUpNoOtherQueue(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, r *rig) {
		missing := r.queueOf(kafkatest.Name())
		_, err := r.db.Dialect.Add(t.Context(), r.db, missing, slices.Repeat([]shareq.Spec{job("early")}, 2100)...)
		kafkatest.Must(t, err)
		r.exec("INSERT INTO shareq_outbox (topic, job_id, record) VALUES ('" + r.Topic(1) + "', 'newer', 'sqo2')")
		r.commit(job("flows"))
		r.start()
		r.awaitRows(2101)
		r.wantEnqueued("flows")
		r.CreateTopic(missing.Name(), 1)
		r.awaitRows(1)
		r.queue = missing
		r.wantEnqueued(slices.Repeat([]string{"early"}, 2100)...)
	})
}

// The example has no Output comment, with which it would fail where there is no database.
func TestTheExampleRuns(t *testing.T) {
	db := sqltest.Open(t, outbox.PostgreSQL)
	_, err := db.ExecContext(t.Context(), "CREATE TABLE users (name text)")
	kafkatest.Must(t, err)
	t.Setenv("DATABASE_URL", db.Source)
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	kafkatest.Must(t, err)
	stdout := os.Stdout
	os.Stdout = output
	Example()
	os.Stdout = stdout
	kafkatest.Must(t, output.Close())

	printed, err := os.ReadFile(output.Name())
	kafkatest.Must(t, err)
	if want := "welcome, ada\n"; string(printed) != want {
		t.Errorf("the example printed %q, want %q", printed, want)
	}
}

func TestARelaySaysWhyItCannotStart(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, r *rig) {
		r.exec("DROP TABLE shareq_outbox")
		d, unsafe := r.db.Dialect, r.NewClient(kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
		for want, cfg := range map[string]outbox.RelayConfig{
			"dialect must be": {DB: r.db.DB, Client: r.Client},
			"DB is nil":       {Dialect: d, Client: r.Client},
			"client is nil":   {Dialect: d, DB: r.db.DB},
			"all replicas":    {Dialect: d, DB: r.db.DB, Client: unsafe},
			"transactional":   {Dialect: d, DB: r.db.DB, Client: r.NewClient(kgo.TransactionalID("id"))},
			"negative":        {Dialect: d, DB: r.db.DB, Client: r.Client, Poll: -1},
			"Dialect.Schema":  {Dialect: d, DB: r.db.DB, Client: r.Client},
		} {
			if err := outbox.Relay(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	})
}

// statement is a transaction that keeps the arguments of its last statement.
type statement []any

func (s *statement) ExecContext(_ context.Context, _ string, args ...any) (sql.Result, error) {
	*s = args
	return nil, nil
}

func TestTheStoredFormatStays(t *testing.T) {
	client, err := kgo.NewClient() // which never connects
	kafkatest.Must(t, err)
	defer client.Close()
	queue, err := shareq.NewQueue(client, "mail")
	kafkatest.Must(t, err)
	var s statement
	_, err = outbox.MySQL.Add(t.Context(), &s, queue, job("id", shareq.Key("k")))
	kafkatest.Must(t, err)
	record := s[3].([]byte)
	got := fmt.Sprint(s[2], " ", hex.EncodeToString(record[:len(record)-12])) // without the origin, which is random
	if want := "{5402973823705560828 true} 73716f01026b0e7061796c6f616406167368617265712d6b696e64087461736b127368617265712d69640469641a7368617265712d6f726967696e18"; got != want {
		t.Errorf("the key's hash and the record are\n%s, want\n%s", got, want)
	}
}
