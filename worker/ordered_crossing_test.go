package worker_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestAnOrderedBacklogOfLargeCompressedJobsIsNotHeldInMemory(t *testing.T) {
	kafkatest.Heavy(t)
	t.Parallel()
	jobs, payload := sized(100, 1000), bytes.Repeat([]byte(`{"row":1},`), 90_000)
	r := newOrderedRig(t, 4)
	r.cfg.Concurrency = 4
	var err error
	r.queue, err = shareq.NewQueue(r.NewClient(kgo.ProducerBatchCompression(kgo.ZstdCompression())), r.cfg.Queue)
	kafkatest.Must(t, err)
	r.addBlobs(step{Do: "quick"}, slices.Repeat([][]byte{payload}, jobs))
	c := r.childrenWithSmallBudget()
	c.env = append(c.env, "SHAREQ_QUEUE=", "SHAREQ_QUEUES="+r.cfg.Queue+":ordered")
	if *longTests {
		c.env = append(c.env, "SHAREQ_MEMORY_BUDGET=")
	}
	process := c.spawn().process
	c.awaitIDs("done", jobs)
	peak := slices.Max(c.heaps())
	if resident, err := kafkatest.PeakMiB(process.Pid); err == nil {
		t.Logf("the live heap reached %d MB, and the process %.0f MiB", peak/1e6, resident)
	}
	if peak > jobs*len(payload)/2 {
		t.Errorf("the live heap reached %d MB, which is over half of the backlog", peak/1e6)
	}
}

func TestOrderedJobsThatCannotStartHoldUpNoOthers(t *testing.T) {
	kafkatest.Heavy(t)
	t.Parallel()
	const stuck = 21_000 // more than are moved to the gates while any of those could start
	tenant := inspect.Match{Header: map[string]string{"tenant": "paused"}}
	for name, enqueue := range map[string]func(*rig){
		"one busy key": func(r *rig) { r.add("hang", stuck, shareq.Key("busy")) },
		"delayed":      func(r *rig) { r.add("succeed", stuck, shareq.After(time.Hour)) },
		"backing off":  func(r *rig) { r.add("fail", stuck) },
		"paused": func(r *rig) {
			kafkatest.Must(r.t, r.readyInspector().Pause(r.t.Context(), tenant))
			r.add("succeed", stuck, shareq.Header("tenant", "paused"))
		},
	} {
		t.Run(name, func(t *testing.T) { // one at a time, as each keeps a processor busy
			if name != "one busy key" && name != "delayed" && !*longTests {
				t.Skip("needs -long")
			}
			r := newOrderedRig(t, 1)
			r.cfg.ShutdownTimeout, r.cfg.Retry.Backoff, r.cfg.Concurrency = time.Millisecond, fixedBackoff(time.Hour), 50
			enqueue(r)
			r.add("other", 40)
			var others journal
			r.start(stepMux(func(ctx context.Context, job stepJob) error {
				switch job.Args.Do {
				case "other":
					return others.succeed(ctx, job)
				case "fail":
					return errors.New("not now")
				}
				return block(ctx, nil)
			}))
			others.await(t, 40)
		})
	}
}

func TestAQueueStaysOrderedAfterItsGroupsOffsetsHaveExpired(t *testing.T) {
	t.Parallel()
	r := newOrderedRig(t, 2)
	var runs journal
	ids := r.add("succeed", 50)
	w := r.start(stepMux(runs.succeed))
	r.drain()
	w.stop()
	kafkatest.Eventually(t, "the group is deleted", func() bool {
		deleted, err := r.Admin.DeleteGroup(t.Context(), r.names().Gates)
		return err == nil && deleted.Err == nil
	})
	r.ordered = false
	r.refuses("in order", "Ordered")
	if _, err := r.inspector().Replay(t.Context(), inspect.Filter{All: true}, inspect.ReplayOptions{ToQueue: true}); err == nil {
		t.Error("letters can be replayed to the queue")
	}
	r.ordered = true
	ids = append(ids, r.add("succeed", 5)...)
	r.start(stepMux(runs.succeed))
	runs.await(t, len(ids))
	r.drain()
	runs.want(t, ids, 1)
}

func TestAnUncleanElectionInAnIdleOrderedPartitionRepeatsNoJob(t *testing.T) {
	t.Parallel()
	if !*longTests {
		t.Skip("needs -long")
	}
	private := kafkatest.StartPrivate(t, 3, "min.insync.replicas=1")
	r := newRigOn(t, kafkatest.Connect(t, private.Brokers), 1)
	r.ordered = true
	var runs journal
	r.start(stepMux(runs.succeed))
	ids := r.add("succeed", 50)
	r.drain()

	// The partition is left with two replicas, of which the one that leads in the end lacks the last jobs.
	first := r.describePartition(r.cfg.Queue, 0).Leader
	second := first%3 + 1
	var replicas kadm.AlterPartitionAssignmentsReq
	replicas.Assign(r.cfg.Queue, 0, []int32{first, second})
	_, err := r.Admin.AlterPartitionAssignments(t.Context(), replicas)
	kafkatest.Must(t, err)
	r.setTopic(r.cfg.Queue, "min.insync.replicas", "1")
	r.setTopic(r.cfg.Queue, "unclean.leader.election.enable", "true")
	kafkatest.Eventually(t, "it has two replicas", func() bool { return len(r.describePartition(r.cfg.Queue, 0).Replicas) == 2 })
	r.stopReplicating(second, r.cfg.Queue, 0)
	ids = append(ids, r.add("succeed", 10)...)
	runs.await(t, len(ids))
	private.Run("stop", strconv.Itoa(int(second)))
	private.Run("stop", strconv.Itoa(int(first)))
	private.Run("start", strconv.Itoa(int(second)))
	kafkatest.Eventually(t, "the other replica leads", func() bool {
		topics, err := r.Admin.ListTopics(t.Context(), r.cfg.Queue)
		return err == nil && topics[r.cfg.Queue].Partitions[0].Leader == second
	})
	private.Run("start", strconv.Itoa(int(first)))
	r.drain()
	ids = append(ids, r.add("succeed", 5)...)
	runs.await(t, len(ids))
	r.drain()
	runs.want(t, ids, 1)
}

func TestALinkWaitsForTheJobsOfItsOwnKey(t *testing.T) {
	t.Parallel()
	const chains = 8 // so that some begin in another partition than the key's
	r := newOrderedRig(t, 4)
	r.cfg.Concurrency = 2 * chains
	in := r.readyInspector()
	var runs sequences
	open := make(chan struct{})
	r.start(stepMux(func(ctx context.Context, job stepJob) error {
		defer runs.note(job)()
		if job.Args.Do == "block" {
			return block(ctx, open)
		}
		return nil
	}))
	r.add("block", 1, shareq.Key("busy"))
	runs.await(t, 1)
	for n := range chains {
		r.send(does("succeed", shareq.Key(strconv.Itoa(n))).Then(does("succeed", shareq.Key("busy"))))
	}
	awaitStats(t, in, "the links wait or have run", func(s inspect.Stats) bool { return s.WaitingAtGates == chains || runs.mostOf("busy") > 1 })
	close(open)
	r.drain()
	runs.want(t, "busy", make([]int, 1+chains)...)
}
