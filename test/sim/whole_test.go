package sim

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
	"github.com/shareq-go/shareq/seal"
	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/workload"
)

func TestMain(m *testing.M) {
	kafkatest.TuneTests()
	m.Run()
}

func TestSeeds(t *testing.T) {
	Campaign(t, 8, func(t *testing.T, s *Scenario) {
		t.Run(strconv.FormatUint(s.Seed, 10), func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) { newTrial(t, s).run() })
		})
	})
}

// trial is one scenario with real workers.
type trial struct {
	*Scenario
	t       *testing.T
	names   topology.Set
	stepper workload.Stepper

	network   kfake.VirtualNetwork
	cluster   *kfake.Cluster
	client    *kgo.Client // of the producer and the operator, whom no fault reaches but a leader's move
	sent      int         // requests with jobs
	keys      seal.Keys   // nil unless some jobs are sealed
	started   time.Time
	inspector *inspect.Inspector

	nodes     []*node
	processes atomic.Int32
	running   sync.WaitGroup

	mu        sync.Mutex
	result    Result
	log       bytes.Buffer
	requests  int                    // that have begun or ended
	falseView error                  // the first
	slowUntil map[[16]byte]time.Time // by the topic's id
}

func newTrial(t *testing.T, s *Scenario) *trial {
	tr := &trial{Scenario: s, t: t, names: s.Names(), slowUntil: map[[16]byte]time.Time{}}
	tr.stepper.Tasks = workload.NewTasks(s.Tracked)
	tr.result = Result{Hooked: map[uint32]bool{}, Repeats: tr.repeats}
	var err error
	tr.cluster, err = kfake.NewCluster(kfake.Ports(brokerPorts...), kfake.ListenFn(tr.network.Listen), kfake.SleepOutOfOrder(),
		kfake.BrokerConfigs(map[string]string{
			"group.share.heartbeat.interval.ms": "1000",
			"group.share.delivery.count.limit":  "10", // what setup gives a group on Kafka, which kfake has only for the broker
		}))
	kafkatest.Must(t, err)
	t.Cleanup(tr.cluster.Close)
	tr.cluster.ControlKey(kmsg.Produce.Int16(), tr.slowDown)
	dialer := kgo.Dialer(tr.network.DialContext)
	tr.client, err = kgo.NewClient(kgo.SeedBrokers(tr.cluster.ListenAddrs()...), dialer, kgo.MetadataMinAge(10*time.Millisecond))
	kafkatest.Must(t, err)
	t.Cleanup(tr.client.Close)
	tr.createTopics()
	if tr.started = time.Now(); s.SealsEvery > 0 {
		tr.keys = workload.Keys{}
	}
	tr.inspector, err = inspect.New(inspect.Config{
		Brokers: tr.cluster.ListenAddrs(), KafkaOptions: []kgo.Opt{dialer},
		Queue: tr.names.Queue, Ordered: s.Ordered, DeadLetterTopic: tr.names.DeadLetters, Seal: tr.keys,
	})
	kafkatest.Must(t, err)
	t.Cleanup(tr.inspector.Close)
	_, err = tr.inspector.Setup(t.Context(), inspect.SetupOptions{Partitions: OwnPartitions})
	kafkatest.Must(t, err)
	return tr
}

func (tr *trial) createTopics() {
	kafkatest.Must(tr.t, tr.cluster.CreateTopic(tr.names.Queue, QueuePartitions, nil))
	settings := map[string]string{"share.record.lock.duration.ms": strconv.FormatInt(workload.LockDuration.Milliseconds(), 10)}
	if tr.SmallWindow {
		settings["share.partition.max.record.locks"] = "20"
	}
	for _, group := range tr.names.JoinedGroups() {
		tr.cluster.SetGroupConfigs(group.Name, settings)
	}
}

// warmUp lets few faults meet a worker that has not begun.
const warmUp = 3 * time.Second

func (tr *trial) run() {
	ctx, stop := context.WithCancel(tr.t.Context())
	for worker := range tr.Workers {
		n := &node{trial: tr, worker: worker}
		tr.nodes = append(tr.nodes, n)
		tr.running.Go(func() { n.run(ctx) })
	}
	time.Sleep(warmUp)
	began := time.Now()
	tr.running.Go(func() { tr.expireSessions(ctx) })
	tr.running.Go(func() { tr.watchView(ctx) })
	tr.running.Go(func() {
		for _, f := range tr.Faults {
			time.Sleep(time.Until(began.Add(f.At)))
			tr.strike(f)
		}
	})
	tr.running.Go(func() {
		for tr.Compaction && idle.Sleep(ctx, 3*time.Second) {
			tr.cluster.Compact()
		}
	})
	for _, r := range tr.Requests {
		time.Sleep(max(time.Until(began.Add(r.At)), 2*time.Millisecond))
		tr.countRequest()
		tr.request(r)
		tr.countRequest()
	}
	time.Sleep(time.Until(began.Add(tr.Busy())))
	err := tr.awaitDrain()
	stop()
	tr.running.Wait()
	tr.result.Letters, tr.result.Statuses = tr.read(tr.names.DeadLetters), tr.read(tr.names.Status)
	tr.result.Retries = tr.read(tr.names.Retry)
	_, broken := tr.Check(&tr.result)
	for _, topic := range tr.names.Topics() {
		if tr.SealsEvery == 1 {
			broken = errors.Join(broken, checker.CheckSealed(kafkalog.Topic(tr.t.Context(), tr.client, topic.Name)))
		}
	}
	if err == nil && broken == nil {
		// A worker that was cut off can land a write of an ended job after the last look, and nobody is left to run that copy.
		isDrained := len(tr.Faults) == 0 || admin.CheckDrained(tr.t.Context(), tr.client, tr.names) == nil
		broken = cmp.Or(tr.falseView, tr.checkView(isDrained))
	}
	if errors.Join(err, broken) != nil {
		tr.t.Errorf("%v\n\nthe scenario began at %v, and the workers' logs are:\n%s", errors.Join(err, broken), began.Format(time.TimeOnly), &tr.log)
	}
}

// awaitDrain wants several looks in a row to find nothing, since a job can move between the parts of one.
func (tr *trial) awaitDrain() (err error) {
	for giveUp, quiet := time.Now().Add(Patience), 0; quiet < 3; time.Sleep(time.Second) {
		quiet++
		if err = admin.CheckDrained(tr.t.Context(), tr.client, tr.names); err != nil {
			quiet = 0
		}
		if err != nil && time.Now().After(giveUp) {
			return errors.Join(fmt.Errorf("%w: %w", ErrUnfinished, err), tr.describeWaits())
		}
	}
	return nil
}

// describeWaits returns the jobs that are left, and the permits.
func (tr *trial) describeWaits() error {
	jobs, _, all := tr.inspector.Jobs(tr.t.Context(), inspect.Filter{States: unfinished}, inspect.Page{})
	for _, job := range jobs {
		all = errors.Join(all, fmt.Errorf("job %s is %s at %v, due %v", job.ID, job.State, job.Position, job.Due))
	}
	for entry, err := range waitlog.Entries(tr.t.Context(), tr.client, tr.names.Gates) {
		all = errors.Join(all, err, fmt.Errorf("job %s is at a gate of %v since %v; it holds the permit: %t", entry.Job.ID, entry.Rule.ID, entry.Since, entry.Holding))
	}
	return all
}

func (tr *trial) read(topic string) (records []*kgo.Record) {
	for record, err := range kafkalog.Topic(tr.t.Context(), tr.client, topic) {
		kafkatest.Must(tr.t, err)
		records = append(records, record)
	}
	return records
}

// repeats cannot tell which jobs a fault has met. Each may double one at every place that it passes meanwhile.
func (tr *trial) repeats(uint32) int {
	const places = 3 // its lock, its lease and a gate
	crashes := int(tr.processes.Load()) - tr.Workers
	return places * (len(tr.Faults) + crashes)
}

func (tr *trial) note(events ...workload.Event) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for _, e := range events {
		e.At = workload.Now()
		tr.result.Events = append(tr.result.Events, e)
	}
}

func (tr *trial) countRequest() {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.requests++
}

// nextQueue returns a new one each time, which has not cached the key from before a rotation.
func (tr *trial) nextQueue() *shareq.Queue {
	var opts []shareq.QueueOption
	if tr.sent++; tr.SealsEvery > 0 && tr.sent%tr.SealsEvery == 0 {
		opts = append(opts, shareq.WithSeal(tr.keys))
	}
	queue, err := shareq.NewQueue(tr.client, tr.names.Queue, opts...)
	kafkatest.Must(tr.t, err)
	return queue
}

func (tr *trial) areKeysDown() bool {
	at := time.Since(tr.started) - warmUp
	return tr.KeysDownFrom <= at && at < tr.KeysDownUntil
}

func (tr *trial) request(r Request) {
	ctx, tenant, all := tr.t.Context(), inspect.Match{Header: Tenant}, inspect.Match{All: true}
	var specs []shareq.Spec
	var confirmed []workload.Event
	var err error
	switch r.Kind {
	case Enqueue, Signal:
		specs, confirmed = tr.Specs(r, time.Now())
		_, err = tr.nextQueue().Send(ctx, specs...)
	case SendBatch:
		specs, confirmed = tr.Specs(r, time.Now())
		id := strconv.Itoa(int(r.Jobs[len(r.Jobs)-1].Job))
		_, err = tr.nextQueue().SendBatch(ctx, id, slices.Values(specs[:workload.BatchMembers]), specs[workload.BatchMembers])
	case Cancel:
		err = tr.inspector.Cancel(ctx, inspect.Match{ID: strconv.Itoa(int(tr.ID(r.Jobs[0].Job)))})
		for _, p := range r.Jobs {
			confirmed = append(confirmed, workload.Event{Type: workload.Withdrawn, Job: p.Job})
		}
	case PauseTenant:
		confirmed, err = []workload.Event{{Type: workload.TenantPaused}}, tr.inspector.Pause(ctx, tenant)
	case ResumeTenant:
		tr.note(workload.Event{Type: workload.TenantResumed})
		err = tr.inspector.Resume(ctx, tenant)
	case PauseQueue:
		err = tr.inspector.Pause(ctx, all)
	case ResumeQueue:
		err = tr.inspector.Resume(ctx, all)
	default:
		// These write where a fault can deny it. Such a request has changed nothing.
		for err = tr.changeTenancy(r); admin.Denied(err); err = tr.changeTenancy(r) {
			time.Sleep(time.Second)
		}
	}
	if err != nil {
		tr.t.Errorf("the request at %v: %v", r.At, err)
		return
	}
	tr.note(confirmed...)
}

func (tr *trial) changeTenancy(r Request) (err error) {
	ctx, in, began := tr.t.Context(), tr.inspector, time.Now()
	switch {
	case r.Kind == SetLimit && r.Number == 0:
		return in.ClearLimit(ctx, r.Name, r.Key)
	case r.Kind == SetLimit:
		return in.SetLimit(ctx, r.Name, r.Key, r.Number)
	case r.Kind == SetWeight:
		return in.SetWeight(ctx, r.Name, r.Number)
	case r.Kind == PutSchedule:
		err = in.PutSchedule(ctx, r.Name, shareq.Every(r.Interval()), tr.stepper.Tasks.Bystander.Spec(r.Jobs[0]))
	default:
		err = in.DeleteSchedule(ctx, r.Name)
	}
	if err != nil {
		return err
	}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.result.ScheduleChanges = append(tr.result.ScheduleChanges, r.Change(began, time.Now()))
	return nil
}
