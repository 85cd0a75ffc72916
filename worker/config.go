package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkaopts"
	"github.com/shareq-go/shareq/internal/registry"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/seal"
)

// Config configures a worker. Only Brokers, and Queue or Queues, are required.
type Config struct {
	// Brokers are host:port addresses of the cluster.
	Brokers []string

	// Queue is the topic that holds the jobs. It must exist.
	Queue string

	// Queues takes the place of Queue for a worker of several, which then share its
	// slots, its mux and its other settings.
	Queues []Queue

	// Group is the share group; the default is each queue's name. Each group runs every job, so
	// give all workers of one service the same. A task of kind shareq.NoKind needs
	// one, because the topic's name is not yours to take.
	Group string

	// Concurrency is how many jobs run at once; the default is 10.
	Concurrency int

	// DeadLetterTopic receives the jobs that fail for good. One that is named must exist. The
	// default is Queue.dlq, which the worker creates if `shareq setup` has not.
	DeadLetterTopic string

	// DisableDeadLetters has the jobs that fail for good only logged and counted. Their payload is not kept.
	DisableDeadLetters bool

	// HandleDeadLetter, if set, is called for each job that fails for good, after its letter is
	// written. If it returns an error, panics or takes over ten seconds, it is called again about
	// every ten seconds, by any worker, until it returns nil. The job does not run again.
	// A sealed letter is opened for it, unless its keys are erased or it is damaged.
	HandleDeadLetter func(context.Context, shareq.DeadLetter) error

	// Retry is the policy of tasks that have none of their own.
	Retry shareq.RetryPolicy

	// ShutdownTimeout is how long running jobs get to finish; the default is 25
	// seconds. Then they are cancelled, and Run returns within five seconds more.
	ShutdownTimeout time.Duration

	// Lease is how long a slow job stays this worker's without word from it; the
	// default is a minute. A shorter one restarts a dead worker's slow jobs sooner,
	// and cancels a live worker's in a shorter outage of Kafka.
	Lease time.Duration

	// MemoryBudget is the most bytes that the worker keeps for jobs that are not running:
	// fetched, waiting, held, being written, or sent on from timers and gates. The default is
	// 32 MiB, and the least 4 MiB. Running jobs, and the one producer batch that is being decompressed, come on top.
	MemoryBudget int

	// AssignedPartitionsOnly keeps the worker from fetching from the partitions of others.
	// It then cannot help a busy worker, and a dead worker's partitions wait until that
	// one's session has run out.
	AssignedPartitionsOnly bool

	// StartAtLatest makes a new group skip what the queue already holds. A group
	// that has begun keeps its place either way.
	StartAtLatest bool

	// DisableTimers runs the worker without topics of its own, for those who may
	// only read. Attempts are then bounded by the broker's delivery limit and waits by
	// five minutes, a waiting or slow job can hold up its partition, and there are no
	// periodic jobs and no rules across workers.
	DisableTimers bool

	// DeliveryLimit states the group's share.delivery.count.limit, for a worker that
	// is not allowed to read it. If it is too high, the broker can drop jobs unseen.
	DeliveryLimit int

	// Seal has the keys of sealed jobs, which wait without them. Jobs that are not sealed run as ever. The worker
	// seals the ticks of its schedules and the children of sealed jobs. Give it to all workers before any producer.
	Seal seal.Keys

	// Logger defaults to [slog.Default].
	Logger *slog.Logger

	// Metrics, if set, is where the worker registers its metrics. Workers of
	// different queues or groups can share one.
	Metrics prometheus.Registerer

	// KafkaOptions go to each of the worker's clients: TLS, SASL, hooks and the
	// like. Options for producing, consuming and groups are ignored, except those for
	// compression, so a producer's can be given as they are. Hooks see the worker as one client.
	KafkaOptions []kgo.Opt
}

const (
	maxConcurrency = 100_000
	maxBulkSize    = 10_000
	minLease       = time.Second

	defaultMemoryBudget = 32 << 20
	minMemoryBudget     = 4 << 20
)

func (c Config) withDefaults() Config {
	c.Queue, c.DeadLetterTopic = strings.TrimSpace(c.Queue), strings.TrimSpace(c.DeadLetterTopic)
	c.Group, c.Queues = strings.TrimSpace(c.Group), trimNames(c.Queues)
	c.Concurrency = cmp.Or(c.Concurrency, 10)
	c.ShutdownTimeout = cmp.Or(c.ShutdownTimeout, 25*time.Second)
	c.Lease = cmp.Or(c.Lease, time.Minute)
	c.MemoryBudget = cmp.Or(c.MemoryBudget, defaultMemoryBudget)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}

// check reports every bad setting but Brokers, by the name that label gives its field.
func (c Config) check(label func(field string) string) error {
	var problems []error
	require := func(ok bool, field, format string, args ...any) {
		if !ok {
			problems = append(problems, badField(label(field), fmt.Errorf(format, args...)))
		}
	}
	problems = append(problems, c.checkQueues(label))
	if c.DeadLetterTopic != "" {
		err := wire.CheckTopicName(c.DeadLetterTopic)
		require(err == nil, "DeadLetterTopic", "%v", err)
	}
	require(!c.DisableDeadLetters || c.DeadLetterTopic == "", "DisableDeadLetters", "is set, and so is %s; keep one", label("DeadLetterTopic"))
	require(c.Concurrency > 0 && c.Concurrency <= maxConcurrency, "Concurrency", "%d is not between 1 and %d", c.Concurrency, maxConcurrency)
	require(c.Retry.MaxAttempts >= 0, "Retry.MaxAttempts", "%d is negative", c.Retry.MaxAttempts)
	require(c.ShutdownTimeout > 0, "ShutdownTimeout", "%v is negative", c.ShutdownTimeout)
	require(c.Lease >= minLease, "Lease", "%v is less than %v", c.Lease, minLease)
	require(c.MemoryBudget >= minMemoryBudget, "MemoryBudget", "%d bytes are less than %d MiB", c.MemoryBudget, minMemoryBudget>>20)
	require(c.DeliveryLimit == 0 || c.DeliveryLimit >= 2, "DeliveryLimit", "%d is less than 2, which Kafka does not allow", c.DeliveryLimit)
	return errors.Join(problems...)
}

func badField(name string, err error) error { return fmt.Errorf("%s: %w", name, err) }

// checkMux reports what the mux asks for that this configuration cannot give.
func (c Config) checkMux(mux *shareq.Mux) error {
	if mux == nil || (len(registry.Of(mux).Kinds) == 0 && !registry.Of(mux).HasFallback) {
		return errors.New("the mux has no handlers; register them before calling New")
	}
	registered := registry.Of(mux)
	problems := []error{registered.Rules().Check()}
	for _, name := range slices.Sorted(maps.Keys(registered.Kinds)) {
		problems = append(problems, c.checkKind(name, registered.Kinds[name]))
	}
	for _, p := range registered.Schedules {
		if p.Queue == "" && c.hasPatterns() && c.firstName() == "" {
			problems = append(problems, badField("Queues", fmt.Errorf("has only patterns, so schedule %q needs a queue; name one with Schedule.On", p.Name)))
		}
	}
	if c.DisableTimers && len(registered.Schedules) > 0 {
		problems = append(problems, badField("DisableTimers", errors.New("periodic jobs need timers")))
	}
	return errors.Join(problems...)
}

func (c Config) checkKind(name string, kind *registry.Kind) error {
	var problems []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	require(name != shareq.NoKind || c.Group != "", "Group: is needed for a task of kind NoKind; name the group after your service")
	require(kind.MaxAttempts >= 0, "task %q: MaxAttempts %d is negative", name, kind.MaxAttempts)
	require(!strings.HasPrefix(strings.ToLower(name), wire.SignalPrefix), "task %q: kinds that begin with %q are signals, which no handler gets", name, wire.SignalPrefix)
	if kind.HasSteps {
		isDebounced := len(kind.Rules) > 0 && kind.Rules[0].Type == rule.Debounce
		require(!c.DisableTimers, "DisableTimers: leaves no topic for the steps of task %q; turn timers on", name)
		require(kind.Bulk == nil, "task %q: WithSteps does not go with HandleMany, since each job waits by itself; use Handle", name)
		require(!isDebounced, "task %q: WithSteps does not go with WithDebounce, which would replace a job half done; debounce a task that enqueues this one", name)
	}
	require(kind.KeepStatus == 0 || kind.HasSteps || !c.DisableTimers,
		"DisableTimers: leaves no topic for the status of task %q; turn timers on, or drop WithStatus", name)
	if bulk := kind.Bulk; bulk != nil {
		require(bulk.Size >= 1 && bulk.Size <= maxBulkSize, "task %q: Bulk.Size %d is not between 1 and %d", name, bulk.Size, maxBulkSize)
		require(bulk.Wait >= 0, "task %q: Bulk.Wait %v is negative", name, bulk.Wait)
	}
	if len(kind.Rules) > 0 {
		first := kind.Rules[0].Type
		require(!c.DisableTimers, "DisableTimers: leaves no topic for the %v rule of task %q; "+
			"turn timers on, or use package middleware, whose limits are for one process", first, name)
		ordered := slices.IndexFunc(c.Queues, func(q Queue) bool { return q.Ordered })
		require(ordered < 0 || !first.ForLife(), "Queues[%d].Ordered: does not go with the %v rule of task %q; "+
			"give the ordered queue a worker and a mux of its own", ordered, first, name)
	}
	return errors.Join(problems...)
}

// clientOptions returns what all of the worker's clients have in common.
func (c Config) clientOptions() (kafkaopts.Options, error) {
	brokers, err := kafkaopts.ParseBrokers(c.Brokers...)
	if err != nil {
		return kafkaopts.Options{}, badField("Brokers", err)
	}
	opts, err := brokers.Adapt(append([]kgo.Opt{
		kgo.ClientID("shareq"),
		kgo.DisableClientMetrics(), // or each Close waits a second for a broker that is down
		kgo.MaxDecompressBatchBytes(wire.MaxBatchBytes),
	}, c.KafkaOptions...)...)
	if err != nil {
		return kafkaopts.Options{}, badField("KafkaOptions", err)
	}
	if len(opts.Overridden) > 0 {
		c.Logger.Warn("some KafkaOptions do not apply to a worker's clients, and are overridden", "queue", c.firstName(), "options", opts.Overridden)
	}
	return opts, nil
}

// topology returns the topics and groups that the worker uses for a queue.
func (c *Config) topology(q Queue) topology.Set {
	set := topology.For(q.Name, c.Group)
	set.Ordered = q.Ordered
	set.DeadLetters = cmp.Or(c.DeadLetterTopic, set.DeadLetters)
	set.DisableTimers = c.DisableTimers
	set.StartAtLatest = c.StartAtLatest
	return set
}
