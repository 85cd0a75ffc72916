package stress

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/sqltest"
	"github.com/shareq-go/shareq/outbox"
)

// databaseVariable makes a process a relay, of this dialect, driver and source.
const databaseVariable = "STRESS_DATABASE"

// slowAnswers keeps a relay between producing and committing long enough to be killed there.
type slowAnswers struct{}

func (slowAnswers) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.Produce.Int16() {
		time.Sleep(30 * time.Millisecond)
	}
}

func runRelay() (err error) {
	var cfg outbox.RelayConfig
	var driver, source string
	if _, err := fmt.Sscan(os.Getenv(databaseVariable), &cfg.Dialect, &driver, &source); err != nil {
		return err
	}
	if cfg.DB, err = sql.Open(driver, source); err != nil {
		return err
	}
	if cfg.Client, err = clientFromEnv(kgo.WithHooks(slowAnswers{})); err != nil {
		return err
	}
	go followParent(make(chan struct{}))
	return outbox.Relay(context.Background(), cfg)
}

// BenchmarkRelaysThroughKills has four writers, each with a key of its own, that roll back every
// fifth transaction. Ten times, one of three relays is killed.
func BenchmarkRelaysThroughKills(b *testing.B) {
	const writers, perWriter, perTransaction, kills = 4, 25_000, 50, 10
	rolledBack := func(job int) bool { return job/perTransaction%5 == 4 }
	for _, server := range sqltest.Servers {
		b.Run(server.Name, func(b *testing.B) {
			q, db := newQueue(b, 8), server.Open(b)
			q.spawnGroup(1, "SHAREQ_CONCURRENCY=100")
			setting := fmt.Sprintf("%s=%d %s %s", databaseVariable, db.Dialect, db.Driver, db.Source)
			relays := []*process{q.spawn(setting), q.spawn(setting), q.spawn(setting)}
			target := q.producer(nil).target
			var writing errgroup.Group
			for writer := range writers {
				writing.Go(func() error {
					for job, tick := writer*perWriter, time.Tick(20*time.Millisecond); job < (writer+1)*perWriter; job += perTransaction {
						<-tick
						if err := transact(b.Context(), db, target, jobs{job, job + perTransaction}, strconv.Itoa(writer), !rolledBack(job)); err != nil {
							return err
						}
					}
					return nil
				})
			}
			committed := writers * perWriter * 4 / 5
			// A kill follows the arrival of a record, whose relay has then yet to commit.
			for kill := range kills {
				q.await("more jobs have run", func() bool { return q.ledger.endedJobs() >= (kill+1)*committed/(kills+2) })
				tail := q.NewClient(kgo.ConsumeTopics(q.name), kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()))
				ctx, cancel := context.WithTimeout(b.Context(), time.Second)
				tail.PollFetches(ctx)
				relays[kill%3].kill()
				cancel()
				tail.Close()
				relays[kill%3] = q.spawn(setting)
			}
			kafkatest.Must(b, writing.Wait())
			q.await("the committed jobs have run", func() bool { return q.ledger.endedJobs() >= committed })
			q.await("the queue is empty", q.isEmpty)

			all := jobs{0, writers * perWriter}
			for e := range q.ledger.find(started, all) {
				if rolledBack(e.job) {
					b.Fatalf("job %d was rolled back, and has run", e.job)
				}
			}
			last, seen, records := map[string]int{}, map[int]bool{}, q.Records(q.name)
			for _, record := range records {
				key, job := string(record.Key), jobNumber(string(record.Headers[1].Value))
				if !seen[job] && job < last[key] {
					b.Fatalf("job %d came after job %d of its key", job, last[key])
				}
				seen[job], last[key] = true, max(last[key], job)
			}
			if len(records) == committed {
				b.Error("no kill came between producing and committing")
			}
			q.report(float64(q.ledger.endedJobs()), "jobs")
			q.report(float64(len(records)-committed), "repeats")
		})
	}
}

func transact(ctx context.Context, db *sqltest.Database, target *shareq.Queue, added jobs, key string, commits bool) error {
	var specs []shareq.Spec
	for job := added.first; job < added.end; job++ {
		specs = append(specs, task.Spec(nil, shareq.ID(strconv.Itoa(job)), shareq.Key(key)))
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // fails after a commit
	if _, err := db.Dialect.Add(ctx, tx, target, specs...); err != nil || !commits {
		return err
	}
	return tx.Commit()
}
