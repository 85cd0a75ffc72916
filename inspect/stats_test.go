package inspect

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/topology"
)

func TestStatsBeforeDuringAndAfterWork(t *testing.T) {
	t.Parallel()
	kafka := kafkatest.Start(t)
	r := newRig(t, kafka, Config{Queue: kafka.Topic(1)})
	old := r.letter(0, rawTask.Kind())
	kafka.Produce(&kgo.Record{Topic: r.queue.Names.Queue, Headers: old.Headers, Timestamp: time.Now().Add(-time.Hour)})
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
		return last == Stats{Queue: r.queue.Names.Queue, Group: r.queue.Names.Group, Workers: 1, WaitingTimers: 1, DeadLetters: 1, RecentDeaths: 1}
	})
}

func TestFinishedJobDoesNotCountAsOldest(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), Config{}).setUp(1)
	r.kafka.Produce(&kgo.Record{Topic: r.queue.Names.Queue, Headers: r.letter(0, rawTask.Kind()).Headers, Timestamp: time.Now().Add(-time.Hour)})
	stop := r.work(func(context.Context, shareq.Job[[]byte]) error { return nil })
	kafkatest.Eventually(t, "the job is done", func() bool { return r.stats().Backlog == 0 })
	stop()
	r.enqueue(1)
	if got := r.stats(); got.Backlog != 1 || got.OldestAge >= time.Hour {
		t.Errorf("the stats are %+v", got)
	}
}

// joinFull adds a member to the group that then subscribes to nothing, as a full worker does.
func (r *rig) joinFull(topic string) {
	r.t.Helper()
	req := kmsg.NewPtrShareGroupHeartbeatRequest()
	req.GroupID, req.MemberID = r.queue.Names.Group, topology.NewMemberID(topic)
	for _, subscription := range [][]string{{topic}, {}} {
		req.SubscribedTopicNames = subscription
		resp, err := req.RequestWith(r.t.Context(), r.queue.Client)
		must(r.t, err)
		must(r.t, kerr.ErrorForCode(resp.ErrorCode))
		req.MemberEpoch = resp.MemberEpoch
	}
}

func TestAFullWorkerCountsForItsOwnQueue(t *testing.T) {
	r := readyRig(t)
	r.enqueue(1)
	missesWorkers := func() bool {
		findings, err := r.Diagnose(t.Context())
		must(t, err)
		return slices.ContainsFunc(findings, func(f Finding) bool { return f.Remedy == "start a worker" })
	}
	r.joinFull(r.kafka.Topic(1))
	if workers, missed := r.stats().Workers, missesWorkers(); workers != 0 || !missed {
		t.Errorf("with another queue's worker, %d are counted; a worker is asked for: %v", workers, missed)
	}
	r.joinFull(r.queue.Names.Queue)
	if workers, missed := r.stats().Workers, missesWorkers(); workers != 1 || missed {
		t.Errorf("with a full worker, %d are counted; a worker is asked for: %v", workers, missed)
	}
}
