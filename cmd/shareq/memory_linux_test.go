package main

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

type lineCounter int

func (n *lineCounter) Write(p []byte) (int, error) {
	*n += lineCounter(bytes.Count(p, []byte("\n")))
	return len(p), nil
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMebibytes returns 0 for a process that has ended.
func peakMebibytes(process *os.Process) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Pid))
	found := highWaterMark.FindSubmatch(status)
	if found == nil {
		return 0
	}
	kibibytes, _ := strconv.Atoi(string(found[1]))
	return kibibytes >> 10
}

// peak runs a command, and returns its lines and its largest resident size. It
// watches /proc, because rusage counts the memory of the test that forked it.
func (s shell) peak(args ...string) (lines lineCounter, mebibytes int) {
	cmd := s.command(args...)
	cmd.Stdout, cmd.Stderr = &lines, s.t.Output()
	must(s.t, cmd.Start())
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	for {
		mebibytes = max(mebibytes, peakMebibytes(cmd.Process))
		select {
		case err := <-done:
			must(s.t, err)
			return lines, mebibytes
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func TestMillionLettersFitInLittleMemory(t *testing.T) {
	if os.Getenv("SHAREQ_TEST_LONG") == "" {
		t.Skip("takes minutes: set SHAREQ_TEST_LONG=1")
	}
	const letters, mostMebibytes = 1_000_000, 100
	s := siteOn(t, kafkatest.Start(t))
	var batch []*kgo.Record
	for n := range letters {
		args := fmt.Appendf(nil, `{"to":"user-%d@example.com","subject":"Your order %d has shipped","template":"shipped"}`, n, n)
		if batch = append(batch, s.letterRecord(n, "email.send", "dial tcp 192.0.2.1:25: connect: connection refused", args)); len(batch) == 10_000 {
			s.kafka.Produce(batch...)
			batch = nil
		}
	}
	measure := func(wantLines lineCounter, args ...string) {
		began := time.Now()
		lines, mebibytes := s.peak(args...)
		t.Logf("%v: %d MiB, %v", args, mebibytes, time.Since(began).Round(100*time.Millisecond))
		if lines != wantLines || mebibytes == 0 || mebibytes >= mostMebibytes {
			t.Errorf("%v printed %d lines and took %d MiB", args, lines, mebibytes)
		}
	}
	measure(letters+1, "dlq", "list")
	measure(letters, "dlq", "list", "--json")
	measure(1, "stats", "--json")
	measure(1, "dlq", "replay")
	if got := s.stats(); got != (stats{RetryBacklog: letters}) {
		t.Errorf("after the replay the stats are %+v", got)
	}
	measure(1, "dlq", "purge", "--state", "all", "--yes")
}
