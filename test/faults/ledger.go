package main

import (
	"bufio"
	"encoding/binary"
	"io"
	"log"
	"os"
	"time"
)

type eventType uint8

// The released worker of the scenario upgrade writes these numbers too, so new types go at the end.
const (
	// Of a job. Value is when it may run next, if it has to wait.
	enqueued eventType = iota // and confirmed
	started                   // Value is a callback's counts
	succeeded
	failed
	refused // with a permanent error
	snoozed
	cancelled

	// Of a worker's process.
	ready
	heapSample
	goroutineSample
	connected
	authenticated
	throttled
	overCap // and killed for it

	// Of the operator.
	tenantPaused  // and confirmed
	tenantResumed // or about to be

	// Of a job again.
	restored     // Value is the steps that it had done
	checkpointed // and confirmed; Value as for restored
	withdrawn    // its cancellation is confirmed
)

func (t eventType) ofJob() bool { return t < ready || t >= restored }

func (t eventType) String() string {
	return [...]string{"enqueued", "started", "succeeded", "failed", "refused", "snoozed", "cancelled",
		"ready", "heap", "goroutines", "connected", "authenticated", "throttled", "over the cap",
		"tenant paused", "tenant resumed", "restored", "checkpointed", "withdrawn"}[t]
}

// moment is a time in Unix nanoseconds. All processes read one machine's clock.
type moment int64

func now() moment { return moment(time.Now().UnixNano()) }

func (m moment) add(d time.Duration) moment       { return m + moment(d) }
func (m moment) sub(earlier moment) time.Duration { return time.Duration(m - earlier) }
func (m moment) String() string                   { return time.Unix(0, int64(m)).Format("15:04:05.000") }

// event is one entry of the ledger. Its size divides a page, so no kill can tear it.
type event struct {
	At        moment
	Value     int64
	Job       uint32
	Process   int32
	Partition int16
	Run       uint16 // tells apart two runs of a job in one process, which can overlap
	Type      eventType
	Behaviour behaviour
	Attempt   uint8
	Worker    uint8
}

const eventBytes = 32

// ledger is a file that all processes append to. The kernel has each entry before
// the writer goes on, so it outlives a kill -9.
type ledger struct{ file *os.File }

func openLedger(path string) (ledger, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	return ledger{file}, err
}

func (l ledger) record(e event) {
	e.At = now()
	if err := binary.Write(l.file, binary.LittleEndian, e); err != nil {
		log.Print("cannot write the ledger: ", err) // the checker will miss the entry
	}
}

// length returns the number of entries.
func (l ledger) length() (int64, error) {
	info, err := l.file.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size() / eventBytes, nil
}

// read returns the entries after the first skip.
func (l ledger) read(skip int64) ([]event, error) {
	length, err := l.length()
	if err != nil {
		return nil, err
	}
	events := make([]event, length-skip)
	section := io.NewSectionReader(l.file, skip*eventBytes, (length-skip)*eventBytes)
	return events, binary.Read(bufio.NewReader(section), binary.LittleEndian, events)
}
