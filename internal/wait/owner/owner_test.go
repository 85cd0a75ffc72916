package owner

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
)

func TestTimersFireOnceAndNeverEarly(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), 4)
	r.awaitPartitions(r.own(), 4)
	const n = 400
	start := time.Now()
	due := func(i int) time.Time { return start.Add(time.Duration(i) * 5 * time.Millisecond) }
	r.setEach(n, func(i int) wait.Timer { return named(strconv.Itoa(i), due(i)) })

	perPartition := map[int32]int{}
	for _, record := range r.receive(n) {
		i, _ := strconv.Atoi(string(record.Key))
		if record.Timestamp.Before(due(i).Truncate(time.Millisecond)) {
			t.Errorf("timer %d fired %v early", i, due(i).Sub(record.Timestamp))
		}
		perPartition[record.Partition]++
	}
	r.awaitCount(wait.Counts{})
	if keys, records := len(r.fired()), len(r.Records(r.target)); keys != n || records != n {
		t.Errorf("%d timers fired %d times, want %d once each", keys, records, n)
	}
	if len(perPartition) != 4 {
		t.Errorf("records by partition of the target: %v", perPartition)
	}
}

func TestLongWaitEndsOnTime(t *testing.T) {
	inFakeTime(t, 4, func(t *testing.T, r *rig) {
		r.own()
		due := time.Now().Add(time.Hour)
		r.set(named("a", due))
		if late := r.receiveWithin(1, 2*time.Hour)[0].Timestamp.Sub(due); late < -time.Millisecond || late > wait.TimerStep {
			t.Errorf("fired %v late", late)
		}
	})
}

func TestShortTimerPassesThousandsOfLongOnes(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), 1)
	owner := r.own()
	r.setEach(3000, func(int) wait.Timer { return named(wait.NewKey(), time.Now().Add(time.Hour)) })
	r.set(named("short", time.Now().Add(2*time.Second)))
	if key := string(r.receive(1)[0].Key); key != "short" {
		t.Errorf("%s fired first", key)
	}
	kafkatest.Eventually(t, "the long ones wait", func() bool { return owner.Counts() == wait.Counts{Waiting: 3000} })
}

func TestNewOwnerFiresOnlyWhatIsLive(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), 1)
	past, future := time.Now().Add(-time.Minute), time.Now().Add(time.Hour)
	r.set(named("extended", past), named("deleted", past), named("hastened", future))
	r.setEach(1000, func(int) wait.Timer { return kibibyte(future) }) // more than one fetch lies between
	lease := named("extended", future)
	lease.Lease = true
	r.set(lease, named("hastened", past))
	must(t, r.writer.write(t.Context(), wait.Deletion("deleted")))

	owner := r.own()
	want := wait.Counts{Waiting: 1000, Leases: 1}
	r.receive(1)
	r.awaitCount(want)
	kafkatest.Eventually(t, "the owner counts the same", func() bool { return owner.Counts() == want })
	owner.stop()
	if fired := r.fired(); len(fired) != 1 || fired["hastened"] != 1 {
		t.Errorf("fired %v", fired)
	}
}

func TestRecordsArriveAsTheyWereSet(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), 2)
	largest := make([]byte, wire.MaxRecordBytes-1)
	rand.Read(largest)
	sent := map[string]*kgo.Record{
		"n": {Key: []byte("n"), Headers: []kgo.RecordHeader{{Key: "nil"}, {Key: "nil", Value: []byte("twice")}}},
		"e": {Key: []byte("e"), Value: []byte{}, Topic: "elsewhere", Partition: 9, Timestamp: time.Unix(1, 0)},
		"l": {Key: []byte("l"), Value: largest},
	}
	start := time.Now().Truncate(time.Millisecond)
	for _, record := range sent {
		r.set(wait.Timer{Key: wait.NewKey(), Due: start, Record: record})
	}
	r.ownWithFullCache()
	for _, got := range r.receive(len(sent)) {
		if !sameRecord(got, sent[string(got.Key)]) || got.Timestamp.Before(start) {
			t.Errorf("record %s has changed, or has the old time %v", got.Key, got.Timestamp)
		}
	}
}

func TestOwnersHandOverWithoutLossOrDuplicate(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), 4)
	first := r.own()
	r.awaitPartitions(first, 4)
	feeding, stopFeeding := context.WithCancel(t.Context())
	defer stopFeeding()
	fed := make(chan int, 1)
	go func() {
		n := 0
		for ; idle.Sleep(feeding, 2*time.Millisecond); n++ {
			if err := r.writer.write(t.Context(), named(wait.NewKey(), time.Now().Add(50*time.Millisecond))); err != nil {
				t.Error(err)
			}
		}
		fed <- n
	}()
	second := r.own()
	r.awaitPartitions(second, 2)
	first.stop()
	r.awaitPartitions(second, 4)
	stopFeeding()
	n := kafkatest.Receive(t, "the feeder's end", fed)
	r.awaitCount(wait.Counts{})
	if keys, records := len(r.fired()), len(r.Records(r.target)); keys != n || records != n {
		t.Errorf("%d timers fired %d times, want %d once each", keys, records, n)
	}
}

func TestUnreadableRecordsAreSentOnOrLeft(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), 4)
	const magic = "sqt"
	write, _ := named("a", time.Now()).Encode(0)
	sound, _ := write.Body()
	newer := bytes.Clone(sound)
	newer[len(magic)]++
	otherKind := []byte(magic + "\x01z")
	// Another producer puts them in partitions of its own choice.
	for key, value := range map[string][]byte{"text": []byte("hello"), "empty": {}, "cut": sound[:len(sound)-2], "newer": newer, "kind": otherKind} {
		r.Produce(&kgo.Record{Topic: r.topic, Key: []byte(key), Value: value})
	}
	r.own()
	kafkatest.Eventually(t, "the malformed ones are gone", func() bool { return r.count().Due == 0 })
	if got := r.count(); got != (wait.Counts{Waiting: 2}) {
		t.Errorf("left %+v", got)
	}
	letters := map[string]string{}
	for _, record := range r.Records(r.target) {
		job, _ := wire.ParseCopy(record)
		letters[string(job.Key)] = job.Verdict + ", " + job.Error
	}
	const notOne = "malformed, unreadable timer: the value is not a timer"
	if want := (map[string]string{"cut": "malformed, unreadable timer: the value is cut short", "empty": notOne, "text": notOne}); !maps.Equal(letters, want) {
		t.Errorf("fired %q", letters)
	}
}

func TestTimerThatTheTargetRefusesStaysAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), 1)
	r.target = r.Topic(1, "max.message.bytes=100000")
	r.set(random(1<<20, time.Now()))
	r.setEach(500, func(int) wait.Timer { return named(wait.NewKey(), time.Now()) })
	owner := r.own()
	r.awaitProblem(owner, "MESSAGE_TOO_LARGE")
	r.awaitCount(wait.Counts{Due: 1})
	if got := len(r.fired()); got != 500 {
		t.Errorf("%d fired, want 500", got)
	}
}

// The owner cannot fetch the extension until after the time that it replaces.
func TestExtensionCountsAlthoughTheTailIsLate(t *testing.T) {
	inFakeTime(t, 1, func(t *testing.T, r *rig) {
		start := time.Now()
		r.set(named("lease", start.Add(10*time.Second)))
		r.own()
		time.Sleep(9 * time.Second)
		outage := r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: r.topic, Err: kerr.KafkaStorageError, Count: -1})
		time.AfterFunc(5*time.Second, outage.Remove)
		r.set(named("lease", start.Add(20*time.Second)))
		if after := r.receive(1)[0].Timestamp.Sub(start); after != 20*time.Second {
			t.Errorf("fired after %v", after)
		}
	})
}

func TestReplacedAndCompactedTimerIsNotMistakenForItsNeighbour(t *testing.T) {
	inFakeTime(t, 1, func(t *testing.T, r *rig) {
		start := time.Now()
		r.set(named("first", start.Add(time.Hour))) // keeps the log's start where it is
		r.set(named("moved", start.Add(5*time.Second)))
		r.set(named("neighbour", start.Add(time.Hour)))
		// The timer is replaced and compacted away between the owner's catching up and its reading again.
		owner := r.ownWithFullCache()
		time.Sleep(4 * time.Second)
		r.Fake.ControlKey(int16(kmsg.Fetch), func(req kmsg.Request) (kmsg.Response, error, bool) {
			if req.(*kmsg.FetchRequest).MaxBytes == aheadBytes {
				r.Fake.DropControl()
				r.Fake.SleepControl(func() {
					r.set(named("moved", start.Add(30*time.Second)))
					r.set(named("last", start.Add(time.Hour)))
					r.Fake.Compact()
				})
			}
			return nil, nil, false
		})
		time.Sleep(1500 * time.Millisecond)
		must(t, owner.Problem())
		if got := r.receive(1)[0]; string(got.Key) != "moved" || got.Timestamp.Sub(start) != 30*time.Second {
			t.Errorf("%s fired after %v", got.Key, got.Timestamp.Sub(start))
		}
	})
}

func TestOutagesDelayTimersAndAreReported(t *testing.T) {
	for name, c := range map[string]struct {
		begin   func(*rig) *kfake.FaultHandle
		problem string
	}{
		"target denied":         {func(r *rig) *kfake.FaultHandle { return r.failWrites(r.target, kerr.TopicAuthorizationFailed) }, "TOPIC_AUTHORIZATION_FAILED"},
		"target lacks replicas": {func(r *rig) *kfake.FaultHandle { return r.failWrites(r.target, kerr.NotEnoughReplicas) }, "confirmed no write"},
		"tombstones denied":     {func(r *rig) *kfake.FaultHandle { return r.failWrites(r.topic, kerr.TopicAuthorizationFailed) }, "TOPIC_AUTHORIZATION_FAILED"},
		"timers have no leader": {func(r *rig) *kfake.FaultHandle {
			return r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Err: kerr.LeaderNotAvailable, Count: -1})
		}, "LEADER_NOT_AVAILABLE"},
		"group denied later on": {func(r *rig) *kfake.FaultHandle {
			return r.Fake.Fault(kfake.Fault{Group: r.topic, Err: kerr.GroupAuthorizationFailed, Count: -1})
		}, "GROUP_AUTHORIZATION_FAILED"},
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, 2, func(t *testing.T, r *rig) {
				owner := r.own()
				r.setEach(20, func(int) wait.Timer { return named(wait.NewKey(), time.Now().Add(10*time.Second)) })
				r.awaitPartitions(owner, 2)
				outage := c.begin(r)
				r.awaitProblem(owner, c.problem)
				time.Sleep(2 * time.Minute)
				outage.Remove()
				r.awaitCount(wait.Counts{})
				r.awaitProblem(owner, "<nil>")
				if keys, records := len(r.fired()), len(r.Records(r.target)); keys != 20 || records != 20 {
					t.Errorf("%d timers fired %d times, want 20 once each", keys, records)
				}
			})
		})
	}
}

func TestTimersFollowMovingLeaders(t *testing.T) {
	inFakeTime(t, 4, func(t *testing.T, r *rig) {
		r.ownWithFullCache()
		const n = 100
		for range n {
			r.set(named(wait.NewKey(), time.Now().Add(time.Second)))
			r.Fake.ShufflePartitionLeaders()
			time.Sleep(300 * time.Millisecond)
		}
		time.Sleep(10 * time.Second)
		if got := len(r.fired()); got != n {
			t.Errorf("%d of %d fired", got, n)
		}
	})
}

func TestIndexOfADeletedTopicIsDropped(t *testing.T) {
	inFakeTime(t, 1, func(t *testing.T, r *rig) {
		owner := r.own()
		r.setEach(10, func(int) wait.Timer { return named(wait.NewKey(), time.Now().Add(time.Hour)) })
		time.Sleep(10 * time.Second)
		must(t, r.Fake.DeleteTopic(r.topic))
		must(t, r.Fake.CreateTopic(r.topic, 1, nil))
		kafkatest.Eventually(t, "the owner has forgotten the old timers", func() bool { return owner.Counts() == wait.Counts{} })
	})
}

func TestSilentPartitionOfTheTargetIsPassedOver(t *testing.T) {
	inFakeTime(t, 2, func(_ *testing.T, r *rig) {
		defer r.failWrites(r.target, kerr.NotEnoughReplicas, 0).Remove()
		r.own()
		r.setEach(20, func(i int) wait.Timer { return named(wait.NewKey(), time.Now().Add(time.Duration(5+2*i)*time.Second)) })
		r.receive(19)
	})
}

func TestStopIsBoundedAndKeepsWhatWasNotDelivered(t *testing.T) {
	inFakeTime(t, 2, func(t *testing.T, r *rig) {
		r.setEach(10, func(int) wait.Timer { return named(wait.NewKey(), time.Now()) })
		r.Fake.Control(func(req kmsg.Request) (kmsg.Response, error, bool) {
			r.Fake.KeepControl()
			return nil, nil, req.Key() == int16(kmsg.Produce) || req.Key() == int16(kmsg.LeaveGroup) // never answered
		})
		const grace = 3 * time.Second
		owner := r.own(func(cfg *Config) { cfg.StopGrace = grace })
		r.awaitProblem(owner, "confirmed no write")
		start := time.Now()
		owner.stop()
		if took := time.Since(start); took > grace+600*time.Millisecond {
			t.Errorf("stopping took %v", took)
		}
		if got := r.count(); got != (wait.Counts{Due: 10}) {
			t.Errorf("left %+v", got)
		}
	})
}

func TestStopFinishesTombstones(t *testing.T) {
	inFakeTime(t, 1, func(t *testing.T, r *rig) {
		r.set(named("a", time.Now()))
		outage := r.failWrites(r.topic, kerr.TopicAuthorizationFailed)
		owner := r.own()
		r.awaitProblem(owner, "TOPIC_AUTHORIZATION_FAILED")
		outage.Remove()
		owner.stop()
		if got := r.count(); got != (wait.Counts{}) {
			t.Errorf("left %+v", got)
		}
	})
}

// lateAnswers is a kgo hook that delays each answer to a write.
type lateAnswers time.Duration

func (delay lateAnswers) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.Produce.Int16() {
		time.Sleep(time.Duration(delay))
	}
}

func TestStopWaitsForASlowBrokerSoThatNoJobIsSentAgain(t *testing.T) {
	inFakeTime(t, 1, func(t *testing.T, r *rig) {
		r.set(named("a", time.Now()))
		owner := r.own(func(cfg *Config) {
			cfg.Kafka = append(slices.Clone(cfg.Kafka), kgo.WithHooks(lateAnswers(2900*time.Millisecond)))
		})
		r.receive(1)
		owner.stop()
		if got := r.count(); got != (wait.Counts{}) {
			t.Errorf("left %+v", got)
		}
	})
}

func TestOwnerWaitsForItsTopic(t *testing.T) {
	inFakeTime(t, 1, func(_ *testing.T, r *rig) {
		r.target = "later"
		r.set(named("a", time.Now()))
		owner := r.own()
		r.awaitProblem(owner, `topic "later"`)
		r.CreateTopic("later", 1)
		r.awaitCount(wait.Counts{})
	})
}

func TestIdleOwnerSendsLittleBesideHeartbeats(t *testing.T) {
	inFakeTime(t, 16, func(t *testing.T, r *rig) {
		r.arrivals.Close()
		r.awaitPartitions(r.own(), 16)
		requests := r.Fake.Fault(kfake.Fault{Observe: true, Count: -1})
		heartbeats := r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, Observe: true, Count: -1})
		time.Sleep(200 * time.Second)
		if all, beats := requests.Hits(), heartbeats.Hits(); beats == 0 || beats > 600 || all-beats > 150 {
			t.Errorf("%d requests in 200 s, %d of them heartbeats", all, beats)
		}
	})
}

func TestMissingACLIsNamed(t *testing.T) {
	allow := func(resource kmsg.ACLResourceType, name string, op kmsg.ACLOperation) kfake.ACL {
		return kfake.ACL{Resource: resource, Name: name, Pattern: kmsg.ACLResourcePatternTypeLiteral, Operation: op, Allow: true}
	}
	acls := map[string]kfake.ACL{
		`[READ] on topic "timers"`:  allow(kmsg.ACLResourceTypeTopic, "timers", kmsg.ACLOperationRead),
		`[WRITE] on topic "timers"`: allow(kmsg.ACLResourceTypeTopic, "timers", kmsg.ACLOperationWrite),
		`[WRITE] on topic "retry"`:  allow(kmsg.ACLResourceTypeTopic, "retry", kmsg.ACLOperationWrite),
		`READ on group "owners"`:    allow(kmsg.ACLResourceTypeGroup, "owners", kmsg.ACLOperationRead),
	}
	for missing := range acls {
		t.Run(missing, func(t *testing.T) {
			var granted []kfake.ACL
			for name, acl := range acls {
				if name != missing {
					granted = append(granted, acl)
				}
			}
			fake, err := kfake.NewCluster(kfake.EnableSASL(), kfake.EnableACLs(), kfake.User("PLAIN", "worker", "secret", granted...), kfake.SeedTopics(1, "timers", "retry"))
			must(t, err)
			defer fake.Close()
			kafka := []kgo.Opt{kgo.SeedBrokers(fake.ListenAddrs()...), kgo.SASL(plain.Auth{User: "worker", Pass: "secret"}.AsMechanism())}
			owner, err := New(Config{Kafka: kafka, Topic: "timers", Group: "owners", Target: "retry"})
			must(t, err)
			ctx, cancel := context.WithTimeout(t.Context(), kafkatest.Patience)
			defer cancel()
			err = owner.Run(ctx)
			if _, denied := errors.AsType[*kerr.Error](err); !denied || !strings.Contains(err.Error(), missing) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestFiringIsBoundedInBytesAndTakesNoGoroutines(t *testing.T) {
	for name, size := range map[string]int{"small": 10, "large": 200_000} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, 16, func(t *testing.T, r *rig) {
				const memory = 2 << 20
				n := min(4000, 20<<20/size)
				r.setEach(n, func(int) wait.Timer { return compressible(size, time.Now().Add(time.Minute)) })
				outage := r.failWrites(r.target, kerr.NotEnoughReplicas)
				owner := r.own(func(cfg *Config) { cfg.Memory = memory })
				time.Sleep(30 * time.Second)
				goroutines, heap := runtime.NumGoroutine(), liveHeap()
				r.awaitProblem(owner, "confirmed no write")
				if more := runtime.NumGoroutine() - goroutines; more > 100 {
					t.Errorf("firing took %d goroutines", more)
				}
				if more := liveHeap() - heap; more > memory {
					t.Errorf("firing took %d bytes", more)
				}
				outage.Remove()
				r.awaitCount(wait.Counts{})
				if got := r.arrived(); got != n {
					t.Errorf("%d of %d fired", got, n)
				}
			})
		})
	}
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestPartitionWithoutTombstonesHoldsUpNoOther(t *testing.T) {
	inFakeTime(t, 4, func(t *testing.T, r *rig) {
		start := time.Now()
		r.setEach(1500, func(i int) wait.Timer {
			timer := kibibyte(start)
			timer.Key = keyIn(int32(i%3), 4)
			return timer
		})
		large := random(5<<20, start.Add(10*time.Second))
		large.Key = keyIn(3, 4)
		r.set(large)
		defer r.failWrites(r.topic, kerr.NotEnoughReplicas, 0, 1, 2).Remove()
		r.ownWithFullCache()
		time.Sleep(11 * time.Second)
		if got := r.arrived(); got != 3*timerWindow+1 {
			t.Errorf("%d fired, want three windows and the large one", got)
		}
	})
}

func TestTimersFireInAddedPartitionsAndStayInTheirOwn(t *testing.T) {
	kafkatest.Run(t, func(t *testing.T, c *kafkatest.Cluster) {
		r := newRig(t, c, 1)
		owners := []running{r.own(), r.own()}
		lease := named(keyIn(2, 3), time.Now().Add(time.Hour))
		r.set(lease)
		kafkatest.Eventually(t, "an owner has the lease", func() bool { return owners[0].Counts() != owners[1].Counts() })
		r.growTo(3)

		later, err := newWriter(r.kafka, r.topic)
		must(t, err)
		defer later.Close()
		must(t, r.writer.write(t.Context(), wait.Deletion(lease.Key)))
		for partition := range int32(3) {
			must(t, later.write(t.Context(), named(keyIn(partition, 3), time.Now())))
		}
		r.receive(3)
		r.awaitCount(wait.Counts{})
	})
}
