package owner

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wait"
)

// ownerVariable turns the test binary into an owner.
const ownerVariable = "SHAREQ_TEST_TIMER_OWNER"

type processSettings struct {
	Brokers       []string
	Topic, Target string
	Session       time.Duration
	FullCache     bool
}

func runOwnerProcess(encoded string) {
	var s processSettings
	if err := json.Unmarshal([]byte(encoded), &s); err != nil {
		log.Fatal(err)
	}
	owner, err := New(Config{Kafka: []kgo.Opt{kgo.SeedBrokers(s.Brokers...)}, Topic: s.Topic, Group: s.Topic, Target: s.Target, Session: s.Session})
	if err != nil {
		log.Fatal(err)
	}
	if s.FullCache {
		owner.cache.limit = 0
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // ends with the test's process
		os.Exit(1)
	}()
	log.Fatal(owner.Run(context.Background()))
}

func (r *rig) spawn(s processSettings) (pid int, kill func()) {
	s.Brokers, s.Topic, s.Target = r.Brokers, r.topic, r.target
	encoded, err := json.Marshal(s)
	must(r.t, err)
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), ownerVariable+"="+string(encoded)), os.Stderr
	_, err = cmd.StdinPipe()
	must(r.t, err)
	must(r.t, cmd.Start())
	kill = sync.OnceFunc(func() {
		must(r.t, cmd.Process.Kill())
		_ = cmd.Wait()
	})
	r.t.Cleanup(kill)
	return cmd.Process.Pid, kill
}

// Each chain sets its next timer when the last one arrives, so a lost timer ends it.
func TestKilledOwnersLoseNothingUnderCompaction(t *testing.T) {
	skipUnlessLong(t)
	const chains, kills, partitions = 1000, 20, 4
	private := kafkatest.StartPrivate(t, 1, "log.cleaner.backoff.ms=200", "group.min.session.timeout.ms=1000", "group.initial.rebalance.delay.ms=0")
	r := newRig(t, kafkatest.Connect(t, private.Brokers), partitions, "segment.ms=500", "min.cleanable.dirty.ratio=0.01", "delete.retention.ms=10000", "min.compaction.lag.ms=0")

	var awaited sync.Map // the due time of each timer that has not arrived, by key
	var live, arrived, duplicates atomic.Int64
	var ending atomic.Bool
	var tasks errgroup.Group
	link := func() error {
		key, due := wait.NewKey(), time.Now().Add(rand.N(2*time.Second))
		awaited.Store(key, due)
		if err := r.writer.write(t.Context(), named(key, due.Add(time.Hour))); err != nil {
			return err
		}
		return r.writer.write(t.Context(), named(key, due))
	}
	live.Store(chains)
	for range chains {
		tasks.Go(link)
	}
	listening, stopListening := context.WithCancel(t.Context())
	defer stopListening()
	tasks.Go(func() error {
		for listening.Err() == nil {
			for _, record := range r.arrivals.PollFetches(listening).Records() {
				due, first := awaited.LoadAndDelete(string(record.Key))
				if !first {
					duplicates.Add(1)
					continue
				}
				if record.Timestamp.Before(due.(time.Time).Truncate(time.Millisecond)) {
					return fmt.Errorf("a timer for %v fired at %v", due, record.Timestamp)
				}
				if arrived.Add(1); ending.Load() {
					live.Add(-1)
				} else {
					tasks.Go(link)
				}
			}
		}
		return nil
	})

	for i := range kills {
		goal := arrived.Load() + 1 + rand.Int64N(2*chains)
		_, kill := r.spawn(processSettings{Session: 1500 * time.Millisecond, FullCache: i%2 == 0})
		kafkatest.Eventually(t, "the owner is firing", func() bool { return arrived.Load() >= goal })
		kill()
	}
	spans, err := kafkalog.Spans(t.Context(), r.Client, r.topic)
	must(t, err)
	written := 0
	for _, span := range spans {
		written += int(span.End)
	}
	kept := len(r.Records(r.topic))
	if kept > written/2 {
		t.Errorf("compaction did not keep up: %d of %d records are left", kept, written)
	}

	ending.Store(true)
	r.spawn(processSettings{})
	kafkatest.Eventually(t, "every chain's last timer has arrived", func() bool { return live.Load() == 0 })
	stopListening()
	must(t, tasks.Wait())
	r.awaitCount(wait.Counts{})
	t.Logf("%d timers fired, with %d duplicates; at the last kill compaction had removed %d of %d records", arrived.Load(), duplicates.Load(), written-kept, written)
}

func skipUnlessLong(t *testing.T) {
	if os.Getenv("SHAREQ_TEST_LONG") == "" {
		t.Skip("takes about a minute: set SHAREQ_TEST_LONG=1")
	}
}
