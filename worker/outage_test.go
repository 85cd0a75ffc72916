package worker_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"flag"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wire"
)

// network is the way from a rig's workers to its brokers, which a test can measure and disturb.
type network struct {
	cluster *kafkatest.Cluster

	mu        sync.Mutex
	conns     []net.Conn
	isDown    bool
	isDeaf    bool   // requests get lost
	slowTopic []byte // the id of a topic whose writes are answered late
	slowUntil time.Time

	bytesRead atomic.Int64
}

func (r *rig) newNetwork() *network {
	n := &network{cluster: r.Cluster}
	r.cfg.KafkaOptions = append(r.cfg.KafkaOptions, kgo.Dialer(n.dial))
	return n
}

func (n *network) dial(ctx context.Context, kind, address string) (net.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.isDown {
		return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	}
	conn, err := n.cluster.Dial(ctx, kind, address)
	if err != nil {
		return nil, err
	}
	n.conns = append(n.conns, conn)
	return &lateConn{Conn: conn, network: n}, nil
}

// breakFor is what workers see of a broker that restarts. Their last requests get
// no answer, so kgo keeps those records, and sends them again when the broker is back.
func (n *network) breakFor(length time.Duration) {
	n.mu.Lock()
	n.isDeaf = true
	n.mu.Unlock()
	time.Sleep(time.Second)
	n.mu.Lock()
	for _, conn := range n.conns {
		conn.Close()
	}
	n.conns, n.isDown, n.isDeaf = nil, true, false
	n.mu.Unlock()
	time.Sleep(length)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.isDown = false
}

type lateConn struct {
	net.Conn
	network  *network
	answerAt atomic.Pointer[time.Time]
}

func (c *lateConn) Write(request []byte) (int, error) {
	c.network.mu.Lock()
	isProduce := len(request) > 6 && binary.BigEndian.Uint16(request[4:]) == uint16(kmsg.Produce)
	if isProduce && c.network.slowTopic != nil && bytes.Contains(request, c.network.slowTopic) {
		c.answerAt.Store(new(c.network.slowUntil))
	}
	isLost := c.network.isDeaf
	c.network.mu.Unlock()
	if isLost {
		return len(request), nil
	}
	return c.Conn.Write(request)
}

func (c *lateConn) Read(answer []byte) (int, error) {
	n, err := c.Conn.Read(answer)
	c.network.bytesRead.Add(int64(n))
	if at := c.answerAt.Load(); at != nil {
		time.Sleep(time.Until(*at))
	}
	return n, err
}

func TestAJobWhoseWriteToItsGateIsSlowRunsOnce(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		n := r.newNetwork()
		var runs journal
		r.start(ruledMux(runs.succeed, oneAtOnce)).awaitReady()
		topics, err := r.Admin.ListTopics(t.Context(), r.names().Gates)
		kafkatest.Must(t, err)
		id := topics[r.names().Gates].ID
		n.mu.Lock()
		n.slowTopic, n.slowUntil = id[:], time.Now().Add(17*time.Second)
		n.mu.Unlock()
		ids := r.addKeyed("k", "succeed", 1)
		r.drain()
		runs.want(t, ids, 1)
	})
}

// longJobs is a handler whose jobs "long" store a checkpoint twice a second until they are stopped.
type longJobs struct {
	journal
	running overlap
	now     atomic.Int64
}

func (l *longJobs) handle(ctx context.Context, job stepJob) error {
	if l.note(job); job.Args.Do != "long" {
		return nil
	}
	defer l.running.enter(job.ID)()
	l.now.Add(1)
	defer l.now.Add(-1)
	var row int
	if _, err := job.Restore(&row); err != nil {
		return err
	}
	for ; job.Checkpoint(ctx, row+1) == nil || ctx.Err() == nil; row++ {
		select {
		case <-ctx.Done():
		case <-time.After(500 * time.Millisecond):
		}
	}
	return ctx.Err()
}

// checkLongJobsOutlast has two workers with long jobs go through outages, each longer than a lease.
func checkLongJobsOutlast(r *rig, jobs, outages int, outage func()) {
	t := r.t
	r.cfg.Concurrency, r.cfg.ShutdownTimeout = 50, time.Millisecond
	var l longJobs
	workers := []*running{r.start(stepMux(l.handle)), r.start(stepMux(l.handle))}
	ids := r.add("long", jobs)
	awaitProgress := func() {
		stored := func() int {
			return workers[0].metric("shareq_checkpoints_total") + workers[1].metric("shareq_checkpoints_total")
		}
		kafkatest.Eventually(t, "the long jobs run", func() bool { return l.now.Load() >= int64(jobs) })
		before := stored()
		kafkatest.Eventually(t, "they get on", func() bool { return stored() >= before+4*jobs && l.now.Load() >= int64(jobs) })
	}
	for awaitProgress(); outages > 0; outages-- {
		outage()
		awaitProgress()
	}
	r.add("quick", 100)
	l.await(t, jobs+100)
	t.Logf("%d handlers run for %d jobs", l.now.Load(), jobs)
	for _, id := range ids {
		l.running.wantMost(t, id, 1)
	}
	r.noLetters()
}

func TestOutagesNeitherMultiplyLongJobsNorMakeSuspectsOfThem(t *testing.T) {
	withRig(t, 2, func(_ *testing.T, r *rig) {
		r.cfg.Lease = 6 * time.Second
		n := r.newNetwork()
		checkLongJobsOutlast(r, 10, 2, func() { n.breakFor(r.cfg.Lease + 2*time.Second) })
	})
}

func TestWritesThatAreDeniedForALeaseCountAsNoCrash(t *testing.T) {
	for name, task := range map[string]shareq.Task[step]{"a long job": stepTask, "a job with steps": shareq.NewTask[step]("step", shareq.WithSteps(time.Hour))} {
		t.Run(name, func(t *testing.T) {
			kafkatest.InFakeTime(t, func(t *testing.T, cluster *kafkatest.Cluster) {
				r, mux := newRigOn(t, cluster, 1), shareq.NewMux()
				r.cfg.Lease, r.cfg.ShutdownTimeout = 6*time.Second, time.Millisecond
				var runs journal
				task.Handle(mux, func(ctx context.Context, job stepJob) error {
					runs.note(job)
					return block(ctx, nil)
				})
				r.start(mux)
				id := r.add("long", 1)[0]
				time.Sleep(2 * r.cfg.Lease)
				until := time.Now().Add(2 * r.cfg.Lease)
				for _, leases := range []string{r.names().Timers, r.names().Gates} {
					deny(r, kerr.TopicAuthorizationFailed, kfake.Fault{
						Keys: []kmsg.Key{kmsg.Produce}, Topic: leases, When: func(kmsg.Request) bool { return time.Now().Before(until) },
					})
				}
				kafkatest.Eventually(t, "the job runs again", func() bool { return len(runs.of(id)) == 2 })
				for _, record := range r.Records(r.names().Retry) {
					if job, _ := wire.ParseCopy(record); job.Suspicion > 0 {
						t.Errorf("its copy has the suspicion %d", job.Suspicion)
					}
				}
			})
		})
	}
}

var longTests = flag.Bool("long", false, "also run the tests that take minutes on real Kafka")

func TestLongJobsOutlastRestartsOfTheirBroker(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		jobs, restarts int
		lease, down    time.Duration
	}{
		"short lease":   {jobs: 10, restarts: 5, lease: 6 * time.Second, down: 5 * time.Second},
		"default lease": {jobs: 2, restarts: 7, down: 66 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			if !*longTests {
				t.Skip("needs -long")
			}
			t.Parallel()
			private := kafkatest.StartPrivate(t, 1)
			r := newRigOn(t, kafkatest.Connect(t, private.Brokers), 2)
			r.cfg.Lease = c.lease
			checkLongJobsOutlast(r, c.jobs, c.restarts, func() {
				private.Run("stop", "1")
				time.Sleep(c.down)
				private.Run("start", "1")
			})
		})
	}
}
