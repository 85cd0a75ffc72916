package partlog

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestMain(m *testing.M) {
	kafkatest.TuneTests()
	goleak.VerifyTestMain(m)
}

var must = kafkatest.Must

// table is the simplest state: the last value of each key.
type table struct {
	log    *Partition
	values map[string]string
	resets int
}

func (s *table) Apply(record *kgo.Record) {
	if record.Value == nil {
		delete(s.values, string(record.Key))
	} else {
		s.values[string(record.Key)] = string(record.Value)
	}
}

func (s *table) Reset() {
	clear(s.values)
	s.resets++
}

func (s *table) Restore(context.Context) (int64, time.Time) { return 0, time.Time{} }

func (s *table) Run(ctx context.Context) { <-ctx.Done() }

// fixture is a topic of one partition, and a target.
type fixture struct {
	*kafkatest.Cluster
	t   *testing.T
	cfg Config
}

func newFixture(t *testing.T, c *kafkatest.Cluster, settings ...string) *fixture {
	topic := c.Topic(1, append(settings, "cleanup.policy=compact")...)
	return &fixture{c, t, Config{
		Kafka: c.Connection(), Topic: topic, Group: topic, Target: c.Topic(1),
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil)), FetchBytes: 1 << 20, WriteBytes: 1 << 20,
		NewState: func(p *Partition) State { return &table{log: p, values: map[string]string{}} },
	}}
}

// simulate runs a test in fake time, on one embedded broker.
func simulate(t *testing.T, test func(*testing.T, *fixture), settings ...string) {
	kafkatest.InFakeTime(t, func(t *testing.T, c *kafkatest.Cluster) {
		test(t, newFixture(t, c, settings...))
	}, kfake.NumBrokers(1), kfake.Ports(9001))
}

// start runs an owner until stop is called, or the test ends.
func (f *fixture) start() (owner *Owner, stop func()) {
	owner, err := NewOwner(f.cfg)
	must(f.t, err)
	ctx, cancel := context.WithCancel(f.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := owner.Run(ctx); err != nil || ctx.Err() == nil {
			f.t.Errorf("Run returned %v", err)
		}
	})
	f.t.Cleanup(running.Wait)
	return owner, func() {
		cancel()
		running.Wait()
	}
}

// own starts an owner and waits until it has the partition.
func (f *fixture) own() (*Owner, *table) {
	owner, _ := f.start()
	kafkatest.Eventually(f.t, "the owner has the partition", func() bool { return len(owner.States()) == 1 })
	return owner, owner.States()[0].(*table)
}

// put writes a record in a batch of its own. An empty value is a tombstone.
func (f *fixture) put(key, value string) {
	record := &kgo.Record{Topic: f.cfg.Topic, Key: []byte(key)}
	if value != "" {
		record.Value = []byte(value)
	}
	f.Produce(record)
}

func (f *fixture) want(state *table, values string, resets int) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), kafkatest.Patience)
	defer cancel()
	var gotValues string
	var gotResets int
	must(f.t, state.log.AtEnd(ctx, func() { gotValues, gotResets = fmt.Sprint(state.values), state.resets }))
	if gotValues != values || gotResets != resets {
		f.t.Errorf("the state is %s after %d resets, want %s after %d", gotValues, gotResets, values, resets)
	}
}
