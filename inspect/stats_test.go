package inspect

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestStatsBeforeDuringAndAfterWork(t *testing.T) {
	t.Parallel()
	kafka := kafkatest.Start(t)
	r := newRig(t, kafka, Config{Queue: kafka.Topic(1)})
	old := r.letter(0, rawTask.Kind())
	kafka.Produce(&kgo.Record{Topic: r.names.Queue, Headers: old.Headers, Timestamp: time.Now().Add(-time.Hour)})
	r.enqueue(9)
	if got := r.stats(); got.Backlog != 10 || got.Workers != 0 || got.OldestAge < time.Hour || got.OldestAge > 2*time.Hour {
		t.Fatalf("with only the queue's topic, the stats are %+v", got)
	}

	r.setUp(0).enqueue(1, shareq.After(time.Hour))
	r.enqueue(1, shareq.ID("slow"))
	release := make(chan struct{})
	r.work(func(ctx context.Context, job shareq.Job[[]byte]) error {
		switch job.ID {
		case old.ID:
			return shareq.Permanent(context.Canceled)
		case "slow":
			select {
			case <-release:
			case <-ctx.Done():
			}
		}
		return nil
	})
	var last Stats
	defer func() { t.Logf("the last stats: %+v", last) }()
	kafkatest.Eventually(t, "only the slow job is left", func() bool {
		last = r.stats()
		return last.Backlog == 1 && last.OldestAge > 0 && last.OldestAge < time.Hour
	})
	close(release)
	kafkatest.Eventually(t, "all is done", func() bool {
		last = r.stats()
		return last == Stats{Queue: r.names.Queue, Group: r.names.Group, Workers: 1, WaitingTimers: 1, DeadLetters: 1}
	})
}

func TestFinishedJobDoesNotCountAsOldest(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), Config{}).setUp(1)
	r.kafka.Produce(&kgo.Record{Topic: r.names.Queue, Headers: r.letter(0, rawTask.Kind()).Headers, Timestamp: time.Now().Add(-time.Hour)})
	stop := r.work(func(context.Context, shareq.Job[[]byte]) error { return nil })
	kafkatest.Eventually(t, "the job is done", func() bool { return r.stats().Backlog == 0 })
	stop()
	r.enqueue(1)
	if got := r.stats(); got.Backlog != 1 || got.OldestAge >= time.Hour {
		t.Errorf("the stats are %+v", got)
	}
}
