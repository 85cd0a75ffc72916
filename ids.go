package shareq

import (
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

// A partition's turn ends after so many jobs or so long, so that a trickle is spread as evenly as a flood.
const turnJobs, turnTime = 200, 20 * time.Millisecond

// idSource draws the random ids of jobs that are enqueued singly, such that those of one moment share a partition.
//
// Brokers and their replicas work for each partition of a request, so with plain random ids such enqueues are far slower
// on a cluster: see bench's workload "enqueue-one". To leave out the record's key would do too, but Key(id) would then
// no longer put a job behind the one with that id. With a partitioner other than kgo's default, the ids are merely random.
type idSource struct {
	mu         sync.Mutex
	partitions int // one more than the highest that has confirmed a record; each id is as likely, so it comes to be their number
	turn       int
	jobsLeft   int
	turnEnds   time.Time
}

// newIDSource begins at random, or short-lived processes would all favour the same partitions.
func newIDSource() *idSource { return &idSource{turn: rand.IntN(math.MaxInt16)} }

// noteConfirmed learns from a record how many partitions there are.
func (s *idSource) noteConfirmed(record *kgo.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.partitions = max(s.partitions, int(record.Partition)+1)
}

// next returns an id that falls in the partition whose turn it is.
func (s *idSource) next() []byte {
	partition, partitions := s.takeTurn(time.Now())
	record := &kgo.Record{Key: wire.RandomIDs(1)}
	for int(wire.UsualPartition(record, partitions)) != partition {
		wire.VaryID(record.Key)
	}
	return record.Key
}

func (s *idSource) takeTurn(now time.Time) (partition, partitions int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.jobsLeft == 0 || !now.Before(s.turnEnds) {
		s.turn, s.jobsLeft, s.turnEnds = s.turn+1, turnJobs, now.Add(turnTime)
	}
	s.jobsLeft--
	partitions = max(s.partitions, 1)
	return s.turn % partitions, partitions
}
