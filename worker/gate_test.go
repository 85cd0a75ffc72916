package worker_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func keyOf(s step) string { return s.Key }

var oneAtOnce = shareq.WithConcurrency("key", keyOf, 1)

// ruledMux handles the jobs of stepTask as those of a task with rules.
func ruledMux(handle func(context.Context, stepJob) error, opts ...shareq.TaskOption) *shareq.Mux {
	mux := shareq.NewMux()
	shareq.NewTask[step](stepTask.Kind(), opts...).Handle(mux, handle)
	return mux
}

// addKeyed enqueues n jobs with one key for rules, numbered from 0.
func (r *rig) addKeyed(key, do string, n int, opts ...shareq.EnqueueOption) []string {
	r.t.Helper()
	steps := make([]step, n)
	for i := range steps {
		steps[i] = step{do, i, key}
	}
	ids, err := stepTask.EnqueueMany(r.t.Context(), r.queue, steps, opts...)
	kafkatest.Must(r.t, err)
	return ids
}

func awaitWaiting(t *testing.T, in *inspect.Inspector, jobs int64) {
	t.Helper()
	awaitStats(t, in, "jobs wait at gates", func(s inspect.Stats) bool { return s.WaitingAtGates == jobs && s.Backlog == 0 })
}

// addInTurn enqueues the first n jobs that wait at any gate. Workers take jobs in no order,
// so each waits before the next is enqueued.
func (r *rig) addInTurn(in *inspect.Inspector, key string, n int) (ids []string) {
	r.t.Helper()
	awaitWaiting(r.t, in, 0)
	for len(ids) < n {
		ids = append(ids, r.addKeyed(key, "succeed", 1)...)
		awaitWaiting(r.t, in, int64(len(ids)))
	}
	return ids
}

// overlap counts the runs of each key that go on side by side.
type overlap struct {
	mu        sync.Mutex
	now, most map[string]int
	starts    []time.Time
}

func (o *overlap) enter(key string) (leave func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.now == nil {
		o.now, o.most = map[string]int{}, map[string]int{}
	}
	o.now[key]++
	o.most[key], o.starts = max(o.most[key], o.now[key]), append(o.starts, time.Now())
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.now[key]--
	}
}

func (o *overlap) mostOf(key string) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.most[key]
}

func (o *overlap) awaitRunning(t *testing.T, key string, n int) {
	t.Helper()
	kafkatest.Eventually(t, "enough jobs run at once", func() bool { return o.mostOf(key) >= n })
}

func (o *overlap) wantMost(t *testing.T, key string, want int) {
	t.Helper()
	if got := o.mostOf(key); got != want {
		t.Errorf("%d jobs of %q ran at once, want %d", got, key, want)
	}
}

func (o *overlap) wantRate(t *testing.T, n int, period time.Duration) {
	t.Helper()
	o.mu.Lock()
	defer o.mu.Unlock()
	for i := n; i < len(o.starts); i++ {
		if span := o.starts[i].Sub(o.starts[i-n]); span < period {
			t.Fatalf("%d jobs started within %v", n+1, span)
		}
	}
}

func TestAConcurrencyLimitHoldsAcrossWorkersAndKeepsNoOtherKeyWaiting(t *testing.T) {
	withRig(t, 4, func(t *testing.T, r *rig) {
		r.cfg.Concurrency = 3
		in := r.readyInspector()
		var runs journal
		var running overlap
		open := make(chan struct{})
		mux := ruledMux(func(ctx context.Context, job stepJob) error {
			defer running.enter(job.Args.Key)()
			if runs.note(job); job.Args.Do == "hang" {
				return block(ctx, open)
			}
			return nil
		}, shareq.WithConcurrency("key", keyOf, 2), shareq.WithStatus(time.Hour))
		first := r.start(mux)
		r.start(mux)
		crowd := r.addKeyed("<busy>", "hang", 50)
		awaitWaiting(t, in, 48)
		others := r.addKeyed("other", "succeed", 20)
		runs.await(t, 2+len(others))

		var gates []inspect.Gate
		kafkatest.Eventually(t, "one gate is left", func() bool {
			gates, _ = in.Gates(t.Context(), 0)
			return len(gates) == 1
		})
		g := gates[0]
		if g.Type != "concurrency" || g.Rule != "key" || g.Key != "<busy>" || g.Limit != 2 || g.Waiting != 48 || g.Holding != 2 || len(g.Holders) != 2 || len(g.Waiters) != 5 {
			t.Fatalf("the gate is %+v", g)
		}
		runs.want(t, g.Holders, 1)
		awaitState(t, in, g.Waiters[0], inspect.JobWaiting)
		if entries := len(r.Records(r.names().Gates)); entries > len(crowd)+2+4*len(others) {
			t.Errorf("the gates have %d records, so waiting jobs are written again", entries)
		}

		first.cancel() // with whatever it owns
		close(open)
		r.drain()
		runs.want(t, append(crowd, others...), 1)
		running.wantMost(t, "<busy>", 2)
		r.noLetters()
	})
}

func TestAPermitComesBackHoweverItsJobEnds(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		in := r.readyInspector()
		var runs journal
		var running overlap
		w := r.start(ruledMux(func(ctx context.Context, job stepJob) error {
			defer running.enter(job.Args.Key)()
			runs.note(job)
			switch job.Args.Do {
			case "hang":
				return block(ctx, nil)
			case "die":
				return shareq.Permanent(errors.New("no"))
			case "panic":
				panic("at each attempt")
			case "back off":
				return shareq.RetryAfter(nil, year)
			case "snooze":
				return shareq.Snooze(year)
			}
			return nil
		}, oneAtOnce, shareq.WithRetry(shareq.RetryPolicy{MaxAttempts: 3})))
		holder := r.addKeyed("k", "hang", 1)
		runs.await(t, 1)
		expires := time.Now().Add(time.Second)
		expiring, paused := r.addKeyed("k", "succeed", 1, shareq.Deadline(expires)), r.addKeyed("k", "succeed", 1)
		cancelled := r.addKeyed("k", "succeed", 3, shareq.Header("tenant", "gone"))
		waiting := slices.Concat(r.addKeyed("k", "back off", 1), r.addKeyed("k", "snooze", 1))
		dying, panicking := r.addKeyed("k", "die", 1), r.addKeyed("k", "panic", 1)
		awaitStats(t, in, "all wait", func(s inspect.Stats) bool { return s.WaitingAtGates+s.DeadLetters == 9 })
		awaitState(t, in, dying[0], inspect.JobWaiting)

		kafkatest.Must(t, in.Pause(t.Context(), inspect.Match{ID: paused[0]}))
		kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{Header: map[string]string{"tenant": "gone"}}))
		w.awaitMetric(3, "shareq_cancelled_jobs_total") // without waiting for their turn
		kafkatest.Eventually(t, "the deadline has passed", func() bool { return time.Now().After(expires) })
		last := r.addKeyed("k", "succeed", 1)
		kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{ID: holder[0]}))
		awaitStats(t, in, "only timers are left", func(s inspect.Stats) bool {
			return s.DeadLetters == 3 && s.WaitingTimers == 2 && s.PausedJobs == 1 && len(runs.of(last[0])) > 0
		})
		kafkatest.Eventually(t, "no permit is held", func() bool {
			gates, err := in.Gates(t.Context(), 0)
			return err == nil && len(gates) == 0
		})
		kafkatest.Must(t, in.Resume(t.Context(), inspect.Match{ID: paused[0]}))
		runs.await(t, 7)
		runs.want(t, append(expiring, cancelled...))
		runs.want(t, slices.Concat(holder, paused, waiting, dying, last), 1)
		runs.want(t, panicking, 1, 2, 3)
		running.wantMost(t, "k", 1)
	})
}

func TestALimitHoldsWhileItsHolderRunsForThreeLeases(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.Lease = 3 * time.Second
		var runs journal
		var running overlap
		w := r.start(ruledMux(func(ctx context.Context, job stepJob) error {
			defer running.enter(job.Args.Key)()
			if runs.note(job); job.Args.Do == "last" {
				ctx, cancel := context.WithTimeout(ctx, 4*r.cfg.Lease) // the first is under the lock
				defer cancel()
				<-ctx.Done()
			}
			return nil
		}, oneAtOnce, shareq.WithRate("starts", keyOf, 100, time.Second)))
		long := r.addKeyed("k", "last", 1)
		runs.await(t, 1)
		behind := r.addKeyed("k", "succeed", 3)
		r.drain()
		runs.want(t, append(long, behind...), 1)
		running.wantMost(t, "k", 1)
		if leases := w.metric("shareq_handoffs_total", "lease"); leases != 1 {
			t.Errorf("%d jobs had a lease", leases)
		}
	})
}

func TestAKilledHoldersPermitComesBackWithItsJob(t *testing.T) {
	t.Parallel()
	for _, leased := range []bool{false, true} {
		t.Run(map[bool]string{false: "locked", true: "leased"}[leased], func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1)
			r.cfg.Lease = map[bool]time.Duration{false: time.Minute, true: 3 * time.Second}[leased]
			in, holder := r.readyInspector(), r.addKeyed("k", "hang", 1)
			c := r.children()
			c.alwaysEvict, c.env = true, []string{childLimits + "=1"}
			child := c.spawn()
			c.awaitIDs("start", 1)
			behind := r.addInTurn(in, "k", 3)
			awaitStats(t, in, "the job has a lease", func(s inspect.Stats) bool { return !leased || s.Leases == 1 })
			child.kill()

			var order []string
			var mu sync.Mutex
			w := r.start(ruledMux(func(_ context.Context, job stepJob) error {
				mu.Lock()
				defer mu.Unlock()
				if !slices.Contains(order, job.ID) { // a kill between two writes repeats a job
					order = append(order, job.ID)
				}
				return nil
			}, oneAtOnce))
			r.drain()
			w.stop()
			if !slices.Equal(order, append(holder, behind...)) {
				t.Errorf("the jobs ran as %v, want %v and then %v", order, holder, behind)
			}
		})
	}
}

func TestARateCountsEveryStartAndNothingElse(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		r.cfg.Concurrency = 20
		const n, period = 4, 500 * time.Millisecond
		var runs journal
		var running overlap
		open := make(chan struct{})
		mux := ruledMux(func(ctx context.Context, job stepJob) error {
			defer running.enter(job.Args.Do)()
			switch runs.note(job); {
			case job.Args.Do == "hang":
				return block(ctx, open)
			case job.Attempt == 1:
				return errors.New("once")
			}
			return nil
		}, shareq.WithRate[step]("all", nil, n, period))
		r.start(mux)
		r.start(mux)
		slow, failing := r.add("hang", 3*n), r.add("fail once", n)
		running.awaitRunning(t, "hang", len(slow)) // a period begins with the run, not with its end
		close(open)
		r.drain()
		runs.want(t, slow, 1)
		runs.want(t, failing, 1, 2)
		running.wantRate(t, n, period)
	})
}

func TestAJobThatNeverStartsUsesNoRate(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		in := r.readyInspector()
		var runs journal
		hourly := shareq.WithRate[step]("hourly", nil, 1, time.Hour)
		old := r.start(ruledMux(runs.succeed, hourly))
		first := r.add("succeed", 1)
		runs.await(t, 1)
		inTurn := r.addInTurn(in, "", 3)
		paused, next, last := inTurn[:1], inTurn[1:2], inTurn[2:]
		kafkatest.Must(t, in.Pause(t.Context(), inspect.Match{ID: paused[0]}))
		old.stop()
		r.start(ruledMux(runs.succeed, shareq.WithRate[step]("hourly", nil, 2, time.Hour)))
		runs.await(t, 2)
		awaitStats(t, in, "one job waits and one is paused", func(s inspect.Stats) bool { return s.WaitingAtGates == 1 && s.PausedJobs == 1 })
		runs.want(t, append(first, next...), 1)
		runs.want(t, append(paused, last...))
	})
}

func TestTasksThatNameLimitsInOppositeOrderDoNotDeadlockThroughRestarts(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		a, b := shareq.WithConcurrency[step]("a", nil, 1), shareq.WithConcurrency[step]("b", nil, 2)
		rate := shareq.WithRate[step]("c", nil, 10, 200*time.Millisecond)
		forward, backward := shareq.NewTask[step]("forward", a, b, rate), shareq.NewTask[step]("backward", rate, b, a)
		var runs journal
		var running overlap
		mux := shareq.NewMux()
		var ids []string
		for _, task := range []shareq.Task[step]{forward, backward} {
			task.Handle(mux, func(_ context.Context, job stepJob) error {
				defer running.enter("a")()
				runs.note(job)
				return nil
			})
			more, err := task.EnqueueMany(t.Context(), r.queue, make([]step, 60))
			kafkatest.Must(t, err)
			ids = append(ids, more...)
		}
		old := r.start(mux)
		for _, done := range []int{5, 50} {
			runs.await(t, done)
			next := r.start(mux)
			next.awaitReady()
			old.stop()
			old = next
		}
		r.drain()
		runs.want(t, ids, 1)
		running.wantMost(t, "a", 1)
		running.wantRate(t, 10, 200*time.Millisecond)
	})
}

func TestAChangedLimitAppliesToTheJobsThatWait(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]struct {
		rules         []shareq.TaskOption
		want, waiting int
	}{
		"lowered": {[]shareq.TaskOption{oneAtOnce}, 1, 27},
		"raised":  {[]shareq.TaskOption{shareq.WithConcurrency("key", keyOf, 5)}, 5, 25},
		"renamed": {[]shareq.TaskOption{shareq.WithConcurrency("another", keyOf, 4)}, 4, 26},
		"removed": {nil, 10, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1)
			r.cfg.ShutdownTimeout = time.Millisecond
			in, ids := r.readyInspector(), r.addKeyed("k", "hang", 30)
			var before journal
			old := r.start(ruledMux(func(ctx context.Context, job stepJob) error {
				before.note(job)
				return block(ctx, nil)
			}, shareq.WithConcurrency("key", keyOf, 2)))
			before.await(t, 2)
			awaitWaiting(t, in, 28)
			old.stop()

			var runs journal
			var running overlap
			open := make(chan struct{})
			r.start(ruledMux(func(ctx context.Context, job stepJob) error {
				if runs.note(job); len(before.of(job.ID)) > 0 && change.want == 1 { // these have the old limit's permits
					return nil
				}
				defer running.enter("k")()
				return block(ctx, open)
			}, change.rules...))
			running.awaitRunning(t, "k", change.want)
			awaitWaiting(t, in, int64(change.waiting))
			close(open)
			r.drain()
			runs.want(t, ids, 1)
			running.wantMost(t, "k", change.want)
		})
	}
}

func TestAJobWithoutAKeyIsADeadLetterThatSaysWhy(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		var runs journal
		r.start(ruledMux(runs.succeed, shareq.WithConcurrency("tenant", func(s step) string {
			if s.Do == "panic" {
				panic("no tenant")
			}
			return s.Key
		}, 1)))
		panicking, long := r.add("panic", 1), r.addKeyed(strings.Repeat("secret", 86), "succeed", 1)
		longest := r.addKeyed(strings.Repeat("k", 512), "succeed", 1)
		r.Produce(&kgo.Record{Topic: r.cfg.Queue, Value: []byte("{"), Headers: []kgo.RecordHeader{{Key: "shareq-kind", Value: []byte("step")}, {Key: "shareq-id", Value: []byte("cut")}}})
		r.drain()
		runs.want(t, longest, 1)
		got := map[string]string{}
		for _, l := range r.letters() {
			got[l.ID] = string(l.Reason) + " " + strconv.Itoa(l.Attempt) + ": " + l.Error
		}
		mustContain(t, got[panicking[0]], `bad_key 0: the key or cost function of the concurrency rule "tenant" panicked: no tenant`)
		mustContain(t, got[long[0]], "bad_key 0", "516 bytes long, over the limit of 512")
		mustContain(t, got["cut"], "undecodable 0", "invalid JSON")
		if len(got) != 3 || strings.Contains(got[long[0]], "secret") {
			t.Errorf("the letters are %q", got)
		}
	})
}

func TestABulkHandlerGetsNoMoreThanTheLimit(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		var runs journal
		var running overlap
		mux := shareq.NewMux()
		task := shareq.NewTask[step](stepTask.Kind(), shareq.WithConcurrency("key", keyOf, 3), shareq.WithRate[step]("all", nil, 6, 300*time.Millisecond))
		task.HandleMany(mux, shareq.Bulk{Size: 10, Wait: 100 * time.Millisecond}, func(_ context.Context, jobs []stepJob) error {
			for _, job := range jobs {
				defer running.enter(job.Args.Key)()
				runs.note(job)
			}
			return nil
		})
		ids := append(r.addKeyed("a", "succeed", 12), r.addKeyed("b", "succeed", 12)...)
		r.start(mux)
		r.drain()
		runs.want(t, ids, 1)
		if most := max(running.mostOf("a"), running.mostOf("b")); most < 2 || most > 3 {
			t.Errorf("%d jobs of one key ran at once", most)
		}
		running.wantRate(t, 6, 300*time.Millisecond)
	})
}

func TestAPausedQueueLetsNoJobThrough(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		in := r.readyInspector()
		var runs journal
		open := make(chan struct{})
		w := r.start(ruledMux(func(ctx context.Context, job stepJob) error {
			runs.note(job)
			return block(ctx, open)
		}, oneAtOnce))
		ids := r.add("hang", 4)
		runs.await(t, 1)
		awaitWaiting(t, in, 3)
		kafkatest.Must(t, in.Pause(t.Context(), inspect.Match{All: true}))
		awaitHeard(t, in)
		close(open)
		kafkatest.Eventually(t, "the permit is back", func() bool { return w.metric("shareq_gate_holding") == 0 })
		awaitHeard(t, in)
		if waiting, due := w.metric("shareq_gate_waiting", "concurrency", "key"), w.metric("shareq_gates_due"); waiting != 2 || due != 1 {
			t.Errorf("%d jobs wait, and %d are due", waiting, due)
		}
		kafkatest.Must(t, in.Resume(t.Context(), inspect.Match{All: true}))
		r.drain()
		runs.want(t, ids, 1)
	})
}

func TestTheDoctorFindsAndFixesAHolderWhoseJobIsGone(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.ShutdownTimeout = time.Millisecond
		in := r.readyInspector()
		var runs journal
		var hangs atomic.Bool
		hangs.Store(true)
		mux := ruledMux(func(ctx context.Context, job stepJob) error {
			if runs.note(job); hangs.Load() {
				return block(ctx, nil)
			}
			return nil
		}, oneAtOnce, shareq.WithUnique(func(s step) string { return s.Key + strconv.Itoa(s.N) }, 0))
		gates := func() inspect.Finding {
			findings, err := in.Diagnose(t.Context())
			kafkatest.Must(t, err)
			findings = slices.DeleteFunc(findings, func(f inspect.Finding) bool { return f.Subject != "gates" })
			return findings[len(findings)-1]
		}
		w := r.start(mux)
		ids := r.addKeyed("k", "hang", 3)
		r.addKeyed("later", "succeed", 1, shareq.After(year), shareq.ID("later"))
		runs.await(t, 1)
		slices.SortFunc(ids, func(a, b string) int { return len(runs.of(b)) - len(runs.of(a)) })
		awaitWaiting(t, in, 2)
		awaitStats(t, in, "a holder is a timer", func(s inspect.Stats) bool { return s.WaitingTimers == 1 })
		if finding := gates(); finding.Severity != inspect.SeverityOK { // one holder runs, two wait at another gate, and one for its time
			t.Fatalf("with all jobs in place: %+v", finding)
		}

		w.stop()
		ends, err := r.Admin.ListEndOffsets(t.Context(), r.names().Retry)
		kafkatest.Must(t, err)
		_, err = r.Admin.DeleteRecords(t.Context(), ends.Offsets())
		kafkatest.Must(t, err)
		hangs.Store(false)
		w = r.start(mux)
		kafkatest.Eventually(t, "the metrics show it", func() bool { return w.metric("shareq_gate_longest_hold_seconds", "key") >= 1 })
		finding := gates()
		if finding.Severity != inspect.SeverityFault || finding.Fix == nil {
			t.Fatalf("with a job gone: %+v", finding)
		}
		mustContain(t, finding.Detail, "1 permits are held by jobs that are gone", ids[0], `the concurrency rule "key"`)
		kafkatest.Must(t, finding.Fix(t.Context()))
		runs.await(t, 3)
		kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{ID: "later"}))
		r.drain()
		runs.want(t, ids[:1], 1, 1)
		runs.want(t, ids[1:], 1)
	})
}
