package worker_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

// losesItsLock runs jobs whose first start ends only when the worker cancels it.
func losesItsLock(t *testing.T, r *rig, fault func()) {
	t.Helper()
	r.cfg.Lease = time.Hour
	ids := r.add("slow", 5)
	var runs journal
	w := r.start(stepMux(func(ctx context.Context, job stepJob) error {
		if runs.note(job) > 1 || job.Args.Do == "quick" {
			return nil
		}
		if err := block(ctx, nil); !errors.Is(err, shareq.ErrLockLost) {
			t.Errorf("the cause is %v", err)
		}
		return shareq.Permanent(ctx.Err())
	}))
	runs.await(t, len(ids))
	fault()
	ids = append(ids, r.add("quick", 20)...)
	runs.await(t, len(ids))
	r.drain()
	r.noLetters()
	if lost, done := w.metric("shareq_locks_lost_total"), w.metric("shareq_jobs_total", "succeeded"); lost < 5 || done < len(ids) {
		t.Errorf("%d locks lost and %d jobs done, want 5 and %d", lost, done, len(ids))
	}
}

func TestALeaderMovesUnderRunningJobs(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, kafkatest.StartFake(t), 1)
	losesItsLock(t, r, func() {
		kafkatest.Must(t, r.Fake.MoveTopicPartition(r.cfg.Queue, 0, (r.Fake.LeaderFor(r.cfg.Queue, 0)+1)%3))
	})
}

func TestTheLeaderStopsUnderRunningJobs(t *testing.T) {
	t.Parallel()
	kafka := kafkatest.StartPrivate(t, 3)
	r := newRigOn(t, kafkatest.Connect(t, kafka.Brokers), 1)
	r.cfg.DisableTimers = true
	losesItsLock(t, r, func() {
		topics, err := r.Admin.ListTopics(t.Context(), r.cfg.Queue)
		kafkatest.Must(t, err)
		kafka.Run("stop", strconv.Itoa(int(topics[r.cfg.Queue].Partitions[0].Leader)))
	})
}

func TestTheOnlyBrokerRestartsUnderRunningJobs(t *testing.T) {
	t.Parallel()
	kafka := kafkatest.StartPrivate(t, 1)
	cluster := kafkatest.Connect(t, kafka.Brokers)

	leased := newRigOn(t, cluster, 1)
	leased.cfg.Lease = 5 * time.Minute // a busy test machine restarts Kafka slowly
	slow := leased.add("slow", 1)
	leased.add("quick", 1500)
	var runs journal
	gate := make(chan struct{})
	leased.start(slowMux(&runs, gate)).awaitMetric(1501, "shareq_acknowledgements_total", "accept")

	losesItsLock(t, newRigOn(t, cluster, 1), func() {
		kafka.Run("kill", "1")
		kafka.Run("start", "1")
	})
	close(gate)
	leased.drain()
	runs.want(t, slow, 1)
}

func TestKafkasOwnToolsProduceJobsAndSeeTheWorker(t *testing.T) {
	t.Parallel()
	if !kafkatest.Real() {
		t.Skip("needs real Kafka: set SHAREQ_TEST_BROKERS")
	}
	r := newRig(t, 1)
	r.cfg.DisableTimers = true
	var ids []string
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		var lines strings.Builder
		for n := range 20 {
			ids = append(ids, fmt.Sprint(codec, n))
			fmt.Fprintf(&lines, "shareq-kind:step,shareq-id:%s%d\t{\"Do\":%q,\"N\":%d}\n", codec, n, codec, n)
		}
		r.Tool(lines.String(), "console-producer", "--topic", r.cfg.Queue, "--compression-codec", codec, "--reader-property", "parse.headers=true")
	}
	var runs journal
	r.start(stepMux(func(ctx context.Context, job stepJob) error {
		if job.ID != fmt.Sprint(job.Args.Do, job.Args.N) {
			t.Errorf("%s has the arguments %v", job.ID, job.Args)
		}
		return runs.succeed(ctx, job)
	}))
	r.drain()
	runs.want(t, ids, 1)

	mustContain(t, r.Tool("", "share-groups", "--describe", "--group", r.cfg.Queue, "--members"), "shareq", r.cfg.Queue+":0")
	offsets := strings.Join(strings.Fields(r.Tool("", "share-groups", "--describe", "--group", r.cfg.Queue)), " ")
	// The start offset that Kafka shows is one write behind.
	if !regexp.MustCompile(`PARTITION START-OFFSET LAG \S+ \S+ 0 \d+ 0$`).MatchString(offsets) {
		t.Errorf("want a lag of 0 in: %s", offsets)
	}
}
