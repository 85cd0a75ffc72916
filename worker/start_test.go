package worker_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/topology"
)

// refuses checks that a worker does not start, and says why.
func (r *rig) refuses(parts ...string) {
	r.t.Helper()
	w := r.launch(stepMux(new(journal).succeed))
	if kafkatest.Receive(r.t, "the worker to fail", w.done); w.err == nil {
		r.t.Fatal("Run returned nil")
	}
	mustContain(r.t, w.err.Error(), parts...)
}

func TestStartUpNamesTheCauseAndTheRemedy(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(*testing.T, *rig){
		"missing topics": func(_ *testing.T, r *rig) {
			r.cfg.Queue, r.cfg.DeadLetterTopic = "no-queue", "no-letters"
			r.refuses(`"no-queue" does not exist`, `"no-letters" does not exist`, "shareq setup")
		},
		"no broker": func(t *testing.T, r *rig) {
			r.cfg.Brokers = []string{kafkatest.Refusing(t)}
			r.refuses("cannot reach Kafka", r.cfg.Brokers[0])
		},
		"a consumer group has the id": func(t *testing.T, r *rig) {
			r.cfg.Group = kafkatest.Name()
			r.add("any", 1)
			kafkatest.Must(t, r.NewClient(kgo.ConsumerGroup(r.cfg.Group), kgo.ConsumeTopics(r.cfg.Queue)).PollFetches(t.Context()).Err())
			r.refuses("taken by a consumer group", "another Group")
		},
		"renewal is off": func(t *testing.T, r *rig) {
			if settings, _ := admin.GroupSettings(t.Context(), r.Client, r.cfg.Queue); settings[topology.Renewal].Value == "" {
				t.Skip("the broker has no such setting")
			}
			kafkatest.Must(t, admin.SetGroupSettings(t.Context(), r.Client, r.cfg.Queue, map[string]string{topology.Renewal: "false"}))
			r.refuses(topology.Renewal, "set it to true")
		},
		"the timer topic is not compacted": func(_ *testing.T, r *rig) {
			r.CreateTopic(r.names().Timers, 1, "cleanup.policy=delete")
			r.refuses(r.names().Timers, "set it to compact")
		},
		"too many attempts without timers": func(_ *testing.T, r *rig) {
			r.cfg.DisableTimers, r.cfg.Retry.MaxAttempts = true, 5
			r.refuses("5 attempts", "leaves 4")
		},
		"too long a backoff without timers": func(_ *testing.T, r *rig) {
			r.cfg.DisableTimers, r.cfg.Retry.Backoff = true, fixedBackoff(time.Hour)
			r.refuses("1h0m0s", "5m0s")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t, 1))
		})
	}
}

func TestStartUpOnABrokerWithoutShareGroups(t *testing.T) {
	t.Parallel()
	t.Run("too old", func(t *testing.T) {
		newRigOn(t, kafkatest.StartFake(t, kfake.MaxVersions(kversion.V4_1_0())), 1).refuses("ShareFetch v2", "4.2.1")
	})
	t.Run("turned off", func(t *testing.T) {
		r := newRigOn(t, kafkatest.Connect(t, kafkatest.StartPrivate(t, 1).Brokers), 1)
		r.Tool("", "features", "disable", "--feature", "share.version")
		r.refuses("share.version=1")
	})
}

func deny(r *rig, err *kerr.Error, fault kfake.Fault) {
	fault.Err, fault.Count = err, -1
	r.Fake.Fault(fault)
}

func denySettings(r *rig) {
	r.Fake.ControlKey(kmsg.DescribeConfigs.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		r.Fake.KeepControl()
		resp := req.ResponseKind().(*kmsg.DescribeConfigsResponse)
		for _, asked := range req.(*kmsg.DescribeConfigsRequest).Resources {
			resp.Resources = append(resp.Resources, kmsg.DescribeConfigsResponseResource{
				ResourceType: asked.ResourceType, ResourceName: asked.ResourceName, ErrorCode: kerr.GroupAuthorizationFailed.Code,
			})
		}
		return resp, nil, true
	})
}

func TestStartUpNamesAMissingRight(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(*rig){
		"group": func(r *rig) {
			deny(r, kerr.GroupAuthorizationFailed, kfake.Fault{Keys: []kmsg.Key{kmsg.ShareGroupHeartbeat}})
			r.refuses("grant Read on group")
		},
		"queue": func(r *rig) {
			deny(r, kerr.TopicAuthorizationFailed, kfake.Fault{Topic: r.cfg.Queue})
			r.refuses("grant Read on topic")
		},
		"own topics": func(r *rig) {
			deny(r, kerr.TopicAuthorizationFailed, kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}})
			r.refuses("grant Create", r.names().Timers, r.names().Retry, "SHAREQ_DISABLE_TIMERS")
		},
		"delivery limit": func(r *rig) {
			denySettings(r)
			r.cfg.DisableTimers = true
			r.refuses("SHAREQ_DELIVERY_LIMIT")
		},
	} {
		t.Run(name, func(t *testing.T) { test(newRigOn(t, kafkatest.StartFake(t), 1)) })
	}
}

func TestAWorkerThatMayOnlyReadSeedsItsStart(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, kafkatest.StartFake(t), 3)
	denySettings(r)
	r.cfg.DisableTimers, r.cfg.DeliveryLimit = true, 5
	ids := r.add("early", 20)
	var runs journal
	w := r.start(stepMux(runs.succeed))
	r.drain()
	runs.want(t, ids, 1)
	mustContain(t, w.log.String(), "level=WARN", "share.isolation.level=read_committed", "share.auto.offset.reset=earliest")
}

func TestJobsFromBeforeTheFirstWorkerAndInAddedPartitionsRun(t *testing.T) {
	inBothModes(t, withRig, 1, func(t *testing.T, r *rig) {
		ids := r.add("early", 10)
		var runs journal
		r.start(stepMux(runs.succeed))
		r.drain()

		added, err := r.Admin.UpdatePartitions(t.Context(), 3, r.cfg.Queue)
		kafkatest.Must(t, errors.Join(err, added.Error()))
		producer := r.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner()))
		for partition := range int32(3) {
			record, id, err := stepTask.Record(t.Context(), r.queue, step{})
			kafkatest.Must(t, err)
			record.Partition, ids = partition, append(ids, id)
			kafkatest.Eventually(t, "the producer knows the partition", func() bool {
				producer.ForceMetadataRefresh()
				return producer.ProduceSync(t.Context(), record).FirstErr() == nil
			})
		}
		runs.await(t, len(ids))
		runs.want(t, ids, 1)
	})
}

func TestStartingAtTheLatestSkipsOnlyWhatCameBefore(t *testing.T) {
	t.Parallel()
	for name, choose := range map[string]func(*rig){
		"by the worker's setting": func(r *rig) { r.cfg.StartAtLatest = true },
		"by the group's": func(r *rig) {
			kafkatest.Must(r.t, admin.SetGroupSettings(r.t.Context(), r.Client, r.cfg.Queue, map[string]string{topology.OffsetReset: "latest", topology.Isolation: "read_uncommitted"}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 2)
			choose(r)
			before := r.add("before", 10)
			var runs journal
			idle := r.start(stepMux(runs.succeed))
			idle.awaitReady()
			idle.stop()
			after := r.add("after", 10) // Kafka alone would skip these too
			r.start(stepMux(runs.succeed))
			r.drain()
			runs.want(t, before)
			runs.want(t, after, 1)

			settings, err := admin.GroupSettings(t.Context(), r.Client, r.cfg.Queue)
			kafkatest.Must(t, err)
			want := map[bool]string{true: "earliest read_committed", false: "latest read_uncommitted"}[r.cfg.StartAtLatest]
			if got := settings[topology.OffsetReset].Value + " " + settings[topology.Isolation].Value; got != want {
				t.Errorf("the group has %s, want %s", got, want)
			}
		})
	}
}

func TestTransactionsRunOnlyIfCommitted(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		producer := r.NewClient(kgo.TransactionalID(kafkatest.Name()))
		transact := func(commit kgo.TransactionEndTry) (ids []string) {
			kafkatest.Must(t, producer.BeginTransaction())
			for range 3 {
				record, id, err := stepTask.Record(t.Context(), r.queue, step{})
				kafkatest.Must(t, errors.Join(err, producer.ProduceSync(t.Context(), record).FirstErr()))
				ids = append(ids, id)
			}
			kafkatest.Must(t, producer.EndTransaction(t.Context(), commit))
			return ids
		}
		committed := transact(kgo.TryCommit)
		var aborted []string
		if kafkatest.Real() { // kfake is unreliable with these
			aborted = transact(kgo.TryAbort)
		}
		committed = append(append(committed, transact(kgo.TryCommit)...), r.add("plain", 1)...)
		var runs journal
		r.start(stepMux(runs.succeed))
		r.drain() // which the markers would prevent, if they were left unsettled
		runs.want(t, committed, 1)
		runs.want(t, aborted)
	})
}

func TestTheWorkerMakesItsOwnTopics(t *testing.T) {
	withRig(t, 3, func(t *testing.T, r *rig) {
		r.start(stepMux(func(context.Context, stepJob) error { return shareq.Snooze(time.Hour) })).awaitReady()
		topics, err := kadm.NewClient(r.NewClient()).ListTopics(t.Context(), r.cfg.Queue, r.names().Timers, r.names().Retry)
		kafkatest.Must(t, err)
		for topic, policy := range map[string]string{r.names().Timers: "compact", r.names().Retry: "delete"} {
			settings, err := admin.TopicSettings(t.Context(), r.Client, topic)
			kafkatest.Must(t, err)
			partitions := topics[topic].Partitions
			if settings["cleanup.policy"].Value != policy || len(partitions) != 3 || partitions.NumReplicas() != topics[r.cfg.Queue].Partitions.NumReplicas() {
				t.Errorf("%s has the policy %s and the partitions %v", topic, settings["cleanup.policy"].Value, partitions)
			}
		}
	})
}
