package main

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

// runsOnlyCommittedJobs is about a login that cannot give its group read_committed.
func (c secureCluster) runsOnlyCommittedJobs(t *testing.T, user string) {
	topic := c.Topic(1)
	c.set(acl{Role: user, Resource: "topic", Name: topic}, true, "Read")
	c.set(acl{Role: user, Resource: "group", Name: topic}, true, "Read")
	begin := func(id string) *kgo.Client {
		producer := c.NewClient(kgo.TransactionalID(kafkatest.Name()))
		queue, err := shareq.NewQueue(producer, topic)
		must(t, errors.Join(err, producer.BeginTransaction()))
		record, _, err := rawTask.Record(t.Context(), queue, nil, shareq.ID(id))
		must(t, errors.Join(err, producer.ProduceSync(t.Context(), record).FirstErr()))
		return producer
	}
	must(t, begin("aborted").EndTransaction(t.Context(), kgo.TryAbort))
	must(t, begin("committed").EndTransaction(t.Context(), kgo.TryCommit))
	abortedLate, committedLate := begin("aborted late"), begin("committed late")
	queue, err := shareq.NewQueue(c.Client, topic)
	must(t, err)
	_, err = rawTask.Enqueue(t.Context(), queue, nil, shareq.ID("plain"))
	must(t, err)

	ran := make(chan string, 5)
	work(t, worker.Config{
		Brokers: []string{c.address}, Queue: topic, Concurrency: 1, Logger: slog.New(slog.DiscardHandler),
		DisableTimers: true, DisableDeadLetters: true, DeliveryLimit: 5,
		KafkaOptions: []kgo.Opt{
			kgo.DialTLSConfig(&tls.Config{RootCAs: c.roots}), kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism()),
		},
	}, func(_ context.Context, job shareq.Job[[]byte]) error {
		ran <- job.ID
		return nil
	})
	first := []string{kafkatest.Receive(t, "a job", ran), kafkatest.Receive(t, "another", ran)}
	if slices.Sort(first); !slices.Equal(first, []string{"committed", "plain"}) {
		t.Fatalf("while two transactions are open, %q ran", first)
	}
	must(t, abortedLate.EndTransaction(t.Context(), kgo.TryAbort))
	must(t, committedLate.EndTransaction(t.Context(), kgo.TryCommit))
	if id := kafkatest.Receive(t, "the late job", ran); id != "committed late" {
		t.Errorf("%q ran", id)
	}
	kafkatest.Eventually(t, "all records are settled", func() bool {
		progress, err := admin.ReadProgress(t.Context(), c.Client, topic, topic)
		return err == nil && progress[0].Backlog() == 0
	})
	if len(ran) > 0 {
		t.Errorf("%q ran", <-ran)
	}
}
