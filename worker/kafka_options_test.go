package worker_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/plugin/kprom"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

// runEachWay takes a job through each of the worker's clients: one is retried, one
// waits on a timer, one outlasts its lock, and one becomes a letter.
func (r *rig) runEachWay(afterStart func()) *running {
	r.t.Helper()
	var runs journal
	w := r.start(stepMux(func(ctx context.Context, job stepJob) error {
		switch starts := runs.note(job); {
		case job.Args.Do == "retry" && starts == 1:
			return errors.New("once more")
		case job.Args.Do == "fail":
			return shareq.Permanent(errors.New("no luck"))
		case job.Args.Do == "slow":
			ctx, cancel := context.WithTimeout(ctx, kafkatest.Lock+time.Second)
			defer cancel()
			<-ctx.Done()
		}
		return nil
	}))
	w.awaitReady()
	afterStart()
	retried, failed, slow := r.add("retry", 1), r.add("fail", 1), r.add("slow", 1)
	delayed := r.add(strings.Repeat("large", 1000), 1, shareq.After(2*time.Second))
	r.drain()
	runs.want(r.t, retried, 1, 2)
	runs.want(r.t, []string{failed[0], slow[0], delayed[0]}, 1)
	r.onlyLetter(shareq.ReasonPermanent)
	return w
}

func TestOptionsMeantForOtherClientsAreOverridden(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]func(elsewhere string) []kgo.Opt{
		"DefaultProduceTopicAlways": func(elsewhere string) []kgo.Opt {
			return []kgo.Opt{kgo.DefaultProduceTopic(elsewhere), kgo.DefaultProduceTopicAlways()}
		},
		"ManualFlushing":  func(string) []kgo.Opt { return []kgo.Opt{kgo.ManualFlushing()} },
		"TransactionalID": func(elsewhere string) []kgo.Opt { return []kgo.Opt{kgo.TransactionalID(elsewhere)} },
		"MaxVersions":     func(string) []kgo.Opt { return []kgo.Opt{kgo.MaxVersions(kversion.V4_1_0())} },
		"BrokerMaxReadBytes": func(string) []kgo.Opt {
			return []kgo.Opt{kgo.BrokerMaxReadBytes(4096), kgo.FetchMaxBytes(1024), kgo.ProducerBatchCompression(kgo.NoCompression())}
		},
		"ShareGroup": func(elsewhere string) []kgo.Opt {
			return []kgo.Opt{kgo.ShareGroup(elsewhere), kgo.ConsumeTopics(elsewhere)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1)
			elsewhere := r.Topic(1)
			r.cfg.KafkaOptions = options(elsewhere)
			w := r.runEachWay(func() {})
			mustContain(t, w.log.String(), "WARN", name)
			if strays := r.Records(elsewhere); len(strays) > 0 {
				t.Errorf("%d records went to another topic", len(strays))
			}
		})
	}
}

func TestADrainOutlivesTheContextInKafkaOptions(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	ctx, signal := context.WithCancel(t.Context())
	r.cfg.KafkaOptions = []kgo.Opt{kgo.WithContext(ctx)}
	var runs journal
	w := r.start(stepMux(func(_ context.Context, job stepJob) error {
		runs.note(job)
		<-ctx.Done()
		return shareq.Permanent(errors.New("no luck"))
	}))
	r.add("last", 1)
	runs.await(t, 1)
	signal()
	w.stop()
	r.onlyLetter(shareq.ReasonPermanent)
}

func TestKpromCountsForAllOfAWorkersClients(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	registry := prometheus.NewRegistry()
	r.cfg.KafkaOptions = []kgo.Opt{kgo.WithHooks(kprom.NewMetrics("kafka", kprom.Registry(registry)))}
	w := r.runEachWay(func() {
		r.refuses("a hook in KafkaOptions panicked", "its own kprom.NewMetrics") // a second worker with the same hook
	})
	kafka := running{t: t, registry: registry}
	for _, topic := range []string{r.names().Timers, r.names().Retry, r.cfg.DeadLetterTopic} {
		kafka.awaitMetric(1, "kafka_produce_bytes_total", topic)
	}
	w.stop()
	left, err := registry.Gather()
	if err != nil || len(left) > 0 {
		t.Errorf("%d metrics are registered after the worker has stopped; error: %v", len(left), err)
	}
}
