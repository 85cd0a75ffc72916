package inspect

import (
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/jobview"
	"github.com/shareq-go/shareq/internal/letters"
	"github.com/shareq-go/shareq/internal/observe"
	"github.com/shareq-go/shareq/seal"
)

// Config names a queue. Give it the values that the queue's workers have.
type Config struct {
	Brokers      []string  // as host:port; a scheme such as SSL:// or SASL_SSL:// turns TLS on
	KafkaOptions []kgo.Opt // for TLS, SASL and hooks; as for a worker, those for producing and consuming are ignored

	Queue string
	Group string // defaults to Queue

	// DeadLetterTopic defaults to Queue.dlq, or to Group.Queue.dlq for another
	// group. It is an error if a topic that is named here does not exist.
	DeadLetterTopic string

	DisableTimers bool // the workers have no retry and timers topics
	StartAtLatest bool // Setup starts a new group after the jobs that are there
	Ordered       bool // Setup prepares the queue for workers that have it as ordered; all else finds that out

	// Seal has the keys to read sealed jobs with, and to seal schedules and signals. Nothing else needs them.
	Seal seal.Keys

	// StatusesOnly is for an application with the ACLs of the role "reader" or "controller", which may read no job. [Inspector.Job]
	// and [Inspector.Await] then go by the last status alone. So a job is unknown until it has one, and Await waits for that,
	// for ever if the job is not tracked. If an id is used again, they show the earlier job's end until the later has a status.
	StatusesOnly bool
}

// Inspector reads and changes the state of one queue for one group. It is safe
// for concurrent use.
type Inspector struct {
	queue        *observe.Queue
	letters      *letters.Store
	jobs         *jobview.View
	sealsSignals shareq.QueueOption // nil without keys

	runNowTurn *semaphore.Weighted
	schedules  schedulePlaces
}

// New returns an Inspector, without connecting yet.
func New(cfg Config) (*Inspector, error) {
	q, err := observe.Open(observe.Config(cfg))
	if err != nil {
		return nil, err
	}
	store := letters.New(q)
	in := &Inspector{
		queue: q, letters: store, jobs: jobview.New(q, store),
		runNowTurn: semaphore.NewWeighted(1), schedules: schedulePlaces{turn: semaphore.NewWeighted(1)},
	}
	if cfg.Seal != nil {
		in.sealsSignals = shareq.WithSeal(cfg.Seal)
	}
	return in, nil
}

// Close releases the connections, and stops following the topics.
func (in *Inspector) Close() { in.queue.Close() }

// DeadLetterTopic returns the configured topic's name, or the default one.
func (in *Inspector) DeadLetterTopic() string { return in.queue.Names.DeadLetters }

// convertAll returns nil for no items.
func convertAll[From, To any](items []From, convert func(From) To) (converted []To) {
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}
