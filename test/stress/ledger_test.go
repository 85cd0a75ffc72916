package stress

import (
	"bufio"
	"encoding/binary"
	"io"
	"iter"
	"sync"
	"time"
)

type eventKind byte

const (
	ready      eventKind = iota // about the process, not a job
	called                      // a bulk handler; likewise
	calledBack                  // its number is how many members have succeeded
	started
	succeeded
	failed
	deadLettered
	eventKinds
)

// event is one thing that a worker process did.
type event struct {
	kind    eventKind
	job     int
	at      time.Time
	process *process // set by the reader
}

const eventBytes = 1 + 4 + 8

func (e event) append(data []byte) []byte {
	data = append(data, byte(e.kind))
	data = binary.BigEndian.AppendUint32(data, uint32(e.job))
	return binary.BigEndian.AppendUint64(data, uint64(e.at.UnixNano()))
}

func parseEvent(data []byte) event {
	return event{
		kind: eventKind(data[0]),
		job:  int(binary.BigEndian.Uint32(data[1:])),
		at:   time.Unix(0, int64(binary.BigEndian.Uint64(data[5:]))),
	}
}

// jobs is a range of job numbers, without its end.
type jobs struct{ first, end int }

func (j jobs) len() int { return j.end - j.first }

func (j jobs) has(job int) bool { return j.first <= job && job < j.end }

// ledger is the events of a queue's processes, each process's in their order.
type ledger struct {
	mu     sync.Mutex
	events []event
	ended  map[int]bool // the jobs that have succeeded or become dead letters
}

// copyFrom reads a process's events until it exits.
func (l *ledger) copyFrom(p *process, output io.Reader) {
	reader := bufio.NewReaderSize(output, 64<<10)
	data := make([]byte, eventBytes)
	for {
		if _, err := io.ReadFull(reader, data); err != nil {
			return
		}
		e := parseEvent(data)
		e.process = p
		l.mu.Lock()
		l.events = append(l.events, e)
		if e.kind == succeeded || e.kind == deadLettered {
			l.ended[e.job] = true
		}
		l.mu.Unlock()
		p.counts[e.kind].Add(1)
	}
}

func (l *ledger) endedJobs() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.ended)
}

func (l *ledger) snapshot() []event {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.events // which is only appended to
}

// find yields the events of one kind about some jobs.
func (l *ledger) find(kind eventKind, of jobs) iter.Seq[event] {
	return func(yield func(event) bool) {
		for _, e := range l.snapshot() {
			if e.kind == kind && of.has(e.job) && !yield(e) {
				return
			}
		}
	}
}

// firstSince returns when each job first had an event of this kind after a time.
func (l *ledger) firstSince(since time.Time, kind eventKind, of jobs) map[int]time.Time {
	first := map[int]time.Time{}
	for e := range l.find(kind, of) {
		if _, seen := first[e.job]; !seen && e.at.After(since) {
			first[e.job] = e.at
		}
	}
	return first
}

// count returns how many events of one kind some jobs have had.
func (l *ledger) count(kind eventKind, of jobs) int {
	n := 0
	for range l.find(kind, of) {
		n++
	}
	return n
}

// mostAtOnce returns how many of some jobs a process has run side by side.
func (l *ledger) mostAtOnce(p *process, of jobs) int {
	running, most := 0, 0
	for _, e := range l.snapshot() {
		switch {
		case e.process != p || !of.has(e.job):
		case e.kind == started:
			running++
			most = max(most, running)
		case e.kind == succeeded || e.kind == failed:
			running--
		}
	}
	return most
}
