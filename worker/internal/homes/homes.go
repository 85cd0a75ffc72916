// Package homes is a worker's reading of the gates topic, for the jobs with steps that it is about to run. It has
// goroutines only while it reads. All checks of one partition share their fetches, so a worker reads each record at most about once.
package homes

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/wait"
)

const (
	// readTimeout is how long a job waits for a read before it goes home again.
	readTimeout = 5 * time.Second

	// idleMemory is how long the bids of a partition are kept after its last check.
	idleMemory = 30 * time.Second

	// mostReads bounds the fetches for tickets that are under way, each of which holds a response.
	mostReads = 8
)

// Config is what a [Reader] needs.
type Config struct {
	Context context.Context // ends all reads
	Client  *kgo.Client
	Topic   string
	// OnReadBack is told the bytes of the records that checks have read. It must not block.
	OnReadBack func(bytes int)
}

// Reader is a claim.Homes on Kafka.
type Reader struct {
	cfg   Config
	reads chan struct{}

	mu         sync.Mutex
	partitions map[int32]*partition
}

// partition is under the reader's lock, but for its bids, which belong to its goroutine.
type partition struct {
	checks    []wait.BidCheck
	answers   []func(wait.Standing)
	isReading bool
	bids      wait.Bids
	checkedAt time.Time
}

// New returns a reader that has read nothing.
func New(cfg Config) *Reader {
	return &Reader{cfg: cfg, reads: make(chan struct{}, mostReads), partitions: map[int32]*partition{}}
}

// Read implements claim.Homes.
func (r *Reader) Read(number int32, offsets []int64, visit func(*kgo.Record), done func(error)) {
	go func() {
		r.reads <- struct{}{}
		err := r.pick(number, offsets, visit)
		<-r.reads
		done(err)
	}()
}

func (r *Reader) pick(number int32, offsets []int64, visit func(*kgo.Record)) error {
	ctx, cancel := context.WithCancel(r.cfg.Context)
	defer cancel()
	silence := time.AfterFunc(readTimeout, cancel) // the ends of thousands of children take many fetches
	defer silence.Stop()
	for raw, err := range kafkalog.Pick(ctx, r.cfg.Client, r.cfg.Topic, number, offsets) {
		if err != nil {
			return err
		}
		visit(raw)
		silence.Reset(readTimeout)
	}
	return nil
}

// Check implements claim.Homes.
func (r *Reader) Check(bid wait.BidCheck, done func(wait.Standing)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.partitions[bid.Partition]
	if p == nil {
		p = new(partition)
		r.partitions[bid.Partition] = p
	}
	p.checks, p.answers = append(p.checks, bid), append(p.answers, done)
	if !p.isReading {
		p.isReading = true
		go r.answerChecks(bid.Partition, p)
	}
}

func (r *Reader) answerChecks(number int32, p *partition) {
	for {
		r.mu.Lock()
		checks, answers := p.checks, p.answers
		p.checks, p.answers, p.isReading = nil, nil, len(checks) > 0
		r.mu.Unlock()
		if len(checks) == 0 {
			return
		}
		if time.Since(p.checkedAt) > idleMemory { // also since a log that has lost its end uses its offsets again
			p.bids = wait.Bids{}
		}
		r.readBack(number, &p.bids, checks)
		p.checkedAt = time.Now()
		for i, check := range checks {
			answers[i](p.bids.Standing(check))
		}
	}
}

// readBack leaves checks undecided if it fails. The owner of the partition shows what is wrong.
func (r *Reader) readBack(number int32, bids *wait.Bids, checks []wait.BidCheck) {
	ctx, cancel := context.WithTimeout(r.cfg.Context, readTimeout)
	defer cancel()
	span, bytes := kafkalog.Span{Partition: number}, 0
	span.Start, span.End = bids.Needs(checks)
	for raw, err := range kafkalog.Read(ctx, r.cfg.Client, r.cfg.Topic, span) {
		if err != nil {
			break
		}
		bids.Apply(raw)
		bytes += len(raw.Key) + len(raw.Value)
	}
	r.cfg.OnReadBack(bytes)
}
