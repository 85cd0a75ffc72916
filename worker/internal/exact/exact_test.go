package exact

import (
	"context"
	"fmt"
	"net"
	"slices"
	"testing"
	"testing/cryptotest"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/rare"
	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/sim"
	"github.com/shareq-go/shareq/test/workload"
)

func TestMain(m *testing.M) {
	kafkatest.TuneTests()
	m.Run()
}

// newQueue returns one that only builds records.
func newQueue(t *testing.T) *shareq.Queue {
	client, err := kgo.NewClient(kgo.Dialer(func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed }))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	queue, err := shareq.NewQueue(client, "jobs")
	if err != nil {
		t.Fatal(err)
	}
	return queue
}

// unfold runs a scenario. The seed also fixes the keys of timers and entries.
func unfold(t *testing.T, s *sim.Scenario, queue *shareq.Queue, withHistory bool) (*world, checker.Findings, error) {
	cryptotest.SetGlobalRandom(t, s.Seed)
	w := newWorld(s)
	w.history.isOn = withHistory
	found, err := w.run(queue)
	return w, found, err
}

func TestSeeds(t *testing.T) {
	queue, tried, unchecked := newQueue(t), 0, 0
	wasLong := sim.Campaign(t, 50, func(t *testing.T, s *sim.Scenario) {
		w, _, err := unfold(t, s, queue, false)
		if tried++; len(w.archived) > 0 {
			unchecked++
		}
		if err != nil {
			w, found, _ := unfold(t, s, queue, true)
			t.Errorf("%v\n\n%s", err, w.history.about(suspectedOf(found)))
		}
	})
	fmt.Printf("in %d of them, faults have ended a record's last delivery\n", unchecked)
	if unchecked > 1+tried/100 {
		t.Error("that is too many, since their ledgers are not checked")
	}
	if missed := rare.Missed(); wasLong && !t.Failed() && len(missed) > 0 {
		t.Errorf("the campaign has never come to these branches: %q", missed)
	}
}

// suspectedOf selects a job that has broken a rule, with the others of its key. Without one, it selects all.
func suspectedOf(found checker.Findings) func(job uint32) bool {
	for _, jobs := range found.Broken {
		isPlain := workload.FamilyOf(jobs[0]) == workload.Ordinary
		return func(job uint32) bool {
			return job == jobs[0] || (!isPlain && workload.KeyOf(job) == workload.KeyOf(jobs[0]))
		}
	}
	return func(uint32) bool { return true }
}

func TestASeedGivesTheSameHistoryTwice(t *testing.T) {
	queue := newQueue(t)
	for seed := range uint64(30) {
		first, _, _ := unfold(t, sim.Draw(seed), queue, true)
		second, _, _ := unfold(t, sim.Draw(seed), queue, true)
		if a, b := first.history.lines, second.history.lines; !slices.Equal(a, b) || len(a) < 5 {
			t.Fatalf("seed %d has %d lines of history, which differ by:\n%s", seed, len(a), cmp.Diff(a, b, cmp.AllowUnexported(line{})))
		}
	}
}

// A change of the load gives these seeds other scenarios, and they must then be found anew.
func TestSeedsThatHaveFoundAFault(t *testing.T) {
	queue := newQueue(t)
	for fault, seed := range map[string]uint64{
		"a unique job's worker dies after its permit is back, and before its status is written": 1798723554705,
		"a job kills one owner after another while no mark can be written":                      121220,
		"poison jobs kill a healthy long job at the end of each of its turns":                   1798738399209,
		"a frozen owner's copy of an ordered job with steps lands after the job has ended":      5772,
		"a member with steps that was sent twice is skipped while the other's chain runs":       6641,
		"an outage outlasts the lease of a job with steps that has yet to return its rate":      8650,
	} {
		if _, _, err := unfold(t, sim.DrawWithoutTenancy(seed), queue, false); err != nil {
			t.Errorf("%s: %v", fault, err)
		}
	}
	if _, _, err := unfold(t, sim.Draw(1798897583887), queue, false); err != nil {
		t.Errorf("a link with steps has two entries at its key's gate, and its home forgets the first's end: %v", err)
	}
}
