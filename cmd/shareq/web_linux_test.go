package main

import (
	"bufio"
	"bytes"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
	"github.com/shareq-go/shareq/internal/wire"
)

// fillWith writes n each of queued jobs, timers and dead letters. Every other timer is a retry.
func (s site) fillWith(n int) {
	queue, err := shareq.NewQueue(s.kafka.Client, s.queue)
	must(s.t, err)
	timers, err := waitlog.NewWriter(s.kafka.Connection(), s.queue+".timers")
	must(s.t, err)
	defer timers.Close()
	const step = 10_000
	for first := 0; first < n; first += step {
		var jobs []shareq.Spec
		var letters []*kgo.Record
		var writes errgroup.Group
		for i := first; i < first+step; i++ {
			args := fmt.Appendf(nil, `{"to":"user-%d@example.com","subject":"Your order %d has shipped","template":"shipped"}`, i, i)
			jobs = append(jobs, rawTask.Spec(args, shareq.ID(fmt.Sprint("queued-", i))))
			letters = append(letters, s.letterRecord(i, fmt.Sprint("email.", i%5), fmt.Sprintf("dial tcp 192.0.2.%d:25: connection refused", i%250), args))
			id := fmt.Sprint("timer-", i)
			job := wire.Copy{Attempts: i % 2, Error: strings.Repeat("no luck", i%2), Job: wire.Job{
				Due:   time.Now().Add(time.Hour + time.Duration(i*7919%n)*time.Second),
				Value: args, Source: wire.Position{Topic: s.queue}, EnqueuedAt: time.Now(),
				Headers: []kgo.RecordHeader{{Key: wire.HeaderKind, Value: []byte("raw")}, {Key: wire.HeaderID, Value: []byte(id)}},
			}}
			writes.Go(func() error {
				return timers.Write(s.t.Context(), wait.Timer{Key: id, Due: job.Due, Record: job.Record(s.queue + ".retry")})
			})
		}
		_, err := queue.Send(s.t.Context(), jobs...)
		must(s.t, err)
		s.kafka.Produce(letters...)
		must(s.t, writes.Wait())
	}
}

// cpuTime returns what a process has used, at Linux's 100 ticks a second.
func cpuTime(t *testing.T, process *os.Process) time.Duration {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", process.Pid))
	must(t, err)
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')'):]))
	user, _ := strconv.Atoi(fields[12])
	system, _ := strconv.Atoi(fields[13])
	return time.Duration(user+system) * 10 * time.Millisecond
}

// TestWebWithAMillionOfEach logs the times of docs/performance.md, and checks only the pages and the memory.
func TestWebWithAMillionOfEach(t *testing.T) {
	if os.Getenv("SHAREQ_TEST_LONG") == "" {
		t.Skip("takes minutes: set SHAREQ_TEST_LONG=1")
	}
	const each, mostMebibytes = 1_000_000, 256
	s := siteOn(t, kafkatest.Start(t))
	s.queue = kafkatest.Name()
	s.shell = s.with("SHAREQ_QUEUE=" + s.queue)
	s.run("setup", "--partitions", "16")
	s.fillWith(each)
	server := s.start("web", "--listen", "127.0.0.1:0")
	url := server.await("Serving ")
	load := func(route, want string) time.Duration {
		began := time.Now()
		if _, page := visit(t, http.MethodGet, url+route+"&queue="+s.queue); !strings.Contains(page, want) {
			t.Fatalf("%s does not show %q:\n%s", route, want, page)
		}
		return time.Since(began).Round(time.Millisecond)
	}
	for _, page := range [][2]string{
		{"jobs?state=queued", "Next →"}, {"jobs?state=dead", "200,000"}, {"jobs?state=scheduled", "Next →"}, {"jobs?state=retrying", "Next →"},
		{"jobs?state=dead&kind=email.3", "Next →"}, {"jobs?state=dead&id=job-17", "user-17@"}, {"jobs?state=scheduled&id=timer-18", "user-18@"},
		{"job?id=queued-999999", "user-999999@"}, {"job?id=timer-17", "user-17@"}, {"job?id=job-17", "user-17@"}, {"schedules?", "No schedules"}, {"?", "1,000,000"},
	} {
		cold, slowest := load(page[0], page[1]), time.Duration(0)
		for range 10 {
			slowest = max(slowest, load(page[0], page[1]))
		}
		t.Logf("%s: %v at first, then at most %v; %d MiB so far", page[0], cold, slowest, peakMebibytes(server.cmd.Process))
	}
	for _, state := range []string{"queued", "dead", "retrying"} {
		t.Logf("a search of all that are %s: %v; %d MiB so far", state, load("jobs?error=nowhere&state="+state, "No job matches"), peakMebibytes(server.cmd.Process))
	}

	resp, err := http.Get(url + "jobs?error=nowhere&state=dead&queue=" + s.queue)
	must(t, err)
	for lines := bufio.NewScanner(resp.Body); !strings.Contains(lines.Text(), "of 1,000,000 records read"); {
		if !lines.Scan() {
			t.Fatal("the search showed no progress")
		}
	}
	usedInASecond := func() time.Duration {
		before := cpuTime(t, server.cmd.Process)
		time.Sleep(time.Second)
		return cpuTime(t, server.cmd.Process) - before
	}
	searching := usedInASecond()
	resp.Body.Close()
	t.Logf("CPU time in a second: %v while searching, and %v in the one after the page is left", searching, usedInASecond())
	if peak := peakMebibytes(server.cmd.Process); peak == 0 || peak >= mostMebibytes {
		t.Errorf("the command took %d MiB", peak)
	}
}
