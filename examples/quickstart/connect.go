package main

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/worker"
)

// connect finds or starts a broker, and makes topics there that cleanUp deletes.
func connect(ctx context.Context) (cfg worker.Config, kafka *kgo.Client, cleanUp func(), err error) {
	stopBroker := func() {}
	if strings.TrimSpace(os.Getenv("SHAREQ_BROKERS")) == "" {
		broker, err := kfake.NewCluster(kfake.NumBrokers(1))
		if err != nil {
			return cfg, nil, nil, err
		}
		stopBroker = broker.Close
		if err := os.Setenv("SHAREQ_BROKERS", broker.ListenAddrs()[0]); err != nil {
			return cfg, nil, nil, err
		}
	}

	// With a prefix of its own, the example takes only the connection from SHAREQ_ variables.
	queue := "shareq-quickstart-" + strings.ToLower(rand.Text()[:8])
	if err := errors.Join(os.Setenv("QUICKSTART_QUEUE", queue), os.Setenv("QUICKSTART_DEAD_LETTER_TOPIC", queue+".dlq")); err != nil {
		return cfg, nil, nil, err
	}
	if cfg, err = worker.ConfigFromEnv(worker.WithEnvPrefix("QUICKSTART_")); err != nil {
		return cfg, nil, nil, err
	}
	if kafka, err = kgo.NewClient(append(cfg.KafkaOptions, kgo.SeedBrokers(cfg.Brokers...), kgo.MetadataMinAge(100*time.Millisecond))...); err != nil {
		return cfg, nil, nil, err
	}

	admin := kadm.NewClient(kafka)
	created, err := admin.CreateTopics(ctx, 2, -1, nil, cfg.Queue, cfg.DeadLetterTopic)
	return cfg, kafka, func() {
		ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
		defer cancel()
		// What cannot be deleted is only left over.
		_, _ = admin.DeleteGroups(ctx, queue, queue+".retry", queue+".timers")
		_, _ = admin.DeleteTopics(ctx, queue, queue+".dlq", queue+".retry", queue+".timers")
		kafka.Close()
		stopBroker()
	}, errors.Join(err, created.Error())
}
