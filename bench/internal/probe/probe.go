// Package probe is the part of a worker process that is the same for every
// system: the handler, and the answers to the benchmark.
package probe

import (
	"bufio"
	"encoding/json"
	"log"
	"os"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/shareq-go/shareq/bench/internal/job"
)

// Probe runs jobs and counts them.
type Probe struct {
	job.Spec
	ReadBack func() int64 // nil unless the system has such a figure

	once  sync.Once
	first chan job.Sample

	mu    sync.Mutex
	slots occupancy
	waits []time.Duration
}

// New reads the process's argument.
func New() *Probe {
	if len(os.Args) != 2 {
		log.Fatal("this program is started by the benchmark; use `go run .` in bench/")
	}
	p := &Probe{first: make(chan job.Sample, 1)}
	Check(json.Unmarshal([]byte(os.Args[1]), &p.Spec))
	return p
}

// Check ends the process on an error, which fails the run.
func Check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Work is the handler. A no-op job takes no lock and reads no clock.
func (p *Probe) Work(args job.Args) {
	p.once.Do(func() { p.first <- p.sample(0) })
	if args.SentAt != 0 {
		wait := time.Since(time.Unix(0, args.SentAt))
		p.mu.Lock()
		p.waits = append(p.waits, wait)
		p.mu.Unlock()
	}
	if args.SleepMillis > 0 {
		p.occupy(1)
		time.Sleep(time.Duration(args.SleepMillis) * time.Millisecond)
		p.occupy(-1)
	}
}

// Attempt is the handler of a system that retries. Attempts are numbered from 1.
func (p *Probe) Attempt(args job.Args, number int) error {
	p.Work(args)
	if p.Feature == job.FailOnce && number == 1 {
		return job.ErrFirstAttempt
	}
	return nil
}

func (p *Probe) occupy(change int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.slots.advance(time.Now(), change)
}

// Serve prints samples until the standard input ends.
func (p *Probe) Serve(confirmed func() int64) {
	go func() { Check(json.NewEncoder(os.Stdout).Encode(<-p.first)) }() // no request comes before this is read
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		Check(json.NewEncoder(os.Stdout).Encode(p.sample(confirmed())))
	}
}

func (p *Probe) sample(confirmed int64) job.Sample {
	heap := []metrics.Sample{{Name: "/gc/heap/allocs:objects"}, {Name: "/gc/heap/tiny/allocs:objects"}}
	metrics.Read(heap)

	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.slots.advance(now, 0)
	s := job.Sample{At: now.UnixNano(), Confirmed: confirmed, Busy: p.slots.busy, Allocations: heap[0].Value.Uint64() + heap[1].Value.Uint64(), Waits: p.waits}
	if p.waits = nil; p.ReadBack != nil {
		s.ReadBack = p.ReadBack()
	}
	return s
}

// occupancy adds up slot time, that of unfinished jobs included.
type occupancy struct {
	running int
	since   time.Time
	busy    time.Duration
}

func (o *occupancy) advance(now time.Time, change int) {
	o.busy += time.Duration(o.running) * now.Sub(o.since)
	o.running, o.since = o.running+change, now
}
