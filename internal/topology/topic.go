package topology

import (
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	day = 24 * time.Hour

	// maxWorkerPartitions keeps a wide queue from tripling the cluster's partitions.
	maxWorkerPartitions = 16
)

// TopicKind says who creates and writes a topic.
type TopicKind int

// The kinds of topic.
const (
	QueueTopic  TopicKind = iota // the user's: shareq never changes its settings
	LedgerTopic                  // created and written by operators alone

	// Set-up creates the rest, or else the first worker that misses them.
	DeadLetterTopic
	WorkerTopic // of retries or timers
	ControlTopic
	StatusTopic
	GatesTopic
)

// Topic is one of a queue's topics.
type Topic struct {
	Name     string
	Kind     TopicKind
	Holds    string            // its records, as a diagnosis calls them
	Settings map[string]string // what it is created with
	Access   Access
}

// Partitions returns how many partitions the topic is created with.
func (t Topic) Partitions(queuePartitions int) int {
	switch t.Kind {
	case QueueTopic:
		return queuePartitions
	case WorkerTopic, StatusTopic, GatesTopic:
		return min(queuePartitions, maxWorkerPartitions)
	case ControlTopic:
		return 2
	default:
		return 1
	}
}

// Topics returns all the topics, the queue's first.
func (s Set) Topics() []Topic {
	topics := []Topic{
		{
			Name: s.Queue, Kind: QueueTopic, Holds: "jobs", Settings: keptFor(14 * day),
			Access: Access{Producer: {write}, Worker: {read, describeConfigs}, Operator: {create, read, write, describeConfigs}, Controller: {describe}},
		},
		s.DeadLetterTopic(),
		Ledger(s.DeadLetters),
	}
	if s.DisableTimers {
		return topics
	}
	return append(topics,
		workerTopic(s.Retry, WorkerTopic, "waiting jobs", withRoomForAnyJob(keptFor(14*day))).with(Controller, describe),
		workerTopic(s.Timers, WorkerTopic, "waiting jobs", partlog.TopicSettings()).with(Controller, write),
		s.ControlTopic(), s.StatusTopic(), s.GatesTopic(),
	)
}

// DeadLetterTopic returns the topic of the jobs that have failed for good.
func (s Set) DeadLetterTopic() Topic {
	return Topic{
		Name: s.DeadLetters, Kind: DeadLetterTopic, Holds: "dead letters", Settings: withRoomForAnyJob(keptFor(90 * day)),
		Access: Access{Worker: {write}, Operator: {create, read, write, deleteRecords, describeConfigs, alterConfigs}},
	}
}

// ControlTopic returns the topic of cancellations and pauses.
func (s Set) ControlTopic() Topic {
	settings := partlog.TopicSettings()
	delete(settings, "max.message.bytes")
	return workerTopic(s.Control, ControlTopic, "cancellations and pauses", settings).with(Reader, read).with(Controller, read, write)
}

// StatusTopic returns the topic that says what has become of jobs.
func (s Set) StatusTopic() Topic {
	settings := keptFor(status.DefaultKeep)
	// It is not compacted. Retention goes by a segment's newest record, and compaction merges
	// old segments with newer ones, which keeps a result for three times as long.
	settings["segment.ms"] = strconv.FormatInt(time.Hour.Milliseconds(), 10)
	return workerTopic(s.Status, StatusTopic, "statuses", settings).with(Worker, write, describeConfigs).with(Reader, read).with(Controller, read)
}

// GatesTopic returns the topic in which jobs wait for their permits.
func (s Set) GatesTopic() Topic {
	return workerTopic(s.Gates, GatesTopic, "jobs at gates", partlog.TopicSettings()).with(Controller, write)
}

// WorkerTopics returns the topics that only a worker with timers has, and that it cannot do without.
func (s Set) WorkerTopics() []Topic {
	return slices.DeleteFunc(s.Topics(), func(t Topic) bool { return t.Kind < WorkerTopic })
}

// Ledger returns the topic that says which letters of a dead-letter topic, the
// workers' or the broker's, were replayed or purged.
func Ledger(deadLetters string) Topic {
	return Topic{
		Name: deadLetters + ".ledger", Kind: LedgerTopic, Holds: "record of replays",
		Settings: map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"},
		Access:   Access{Operator: Operations{create, read, write, describeConfigs, alterConfigs}},
	}
}

func workerTopic(name string, kind TopicKind, holds string, settings map[string]string) Topic {
	return Topic{
		Name: name, Kind: kind, Holds: holds, Settings: settings,
		Access: Access{Worker: Operations{read, write, describeConfigs}, Operator: Operations{create, read, write, describeConfigs, alterConfigs}},
	}
}

func (t Topic) with(role Role, ops ...kmsg.ACLOperation) Topic {
	t.Access[role] = ops
	return t
}

func keptFor(retention time.Duration) map[string]string {
	return map[string]string{"cleanup.policy": "delete", "retention.ms": strconv.FormatInt(retention.Milliseconds(), 10), "retention.bytes": "-1"}
}

func withRoomForAnyJob(settings map[string]string) map[string]string {
	settings["max.message.bytes"] = strconv.Itoa(wire.MaxRecordBytes)
	return settings
}
