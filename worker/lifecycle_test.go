package worker_test

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/shareqtest"
)

var seeds = flag.Uint64("seeds", 16, "how many life cycles to try")

// TestNoJobVanishesWhereverAWorkerCrashes runs real workers in fake time. Each dies
// just before or just after one of its writes: a produce or an acknowledgement.
func TestNoJobVanishesWhereverAWorkerCrashes(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) { runLifeCycles(t, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

// fate is what a job does on its runs, and what has come of it.
type fate struct {
	script    []string // one for each run that returns; the last repeats
	notBefore time.Time
	runs      int
	succeeded bool
}

func runLifeCycles(t *testing.T, random *rand.Rand) {
	broker := shareqtest.Start(t)
	cfg := broker.Config("jobs")
	cfg.Concurrency, cfg.Lease, cfg.DisableTimers = 1+random.IntN(4), 3*time.Second, random.IntN(4) == 0
	cfg.Retry = shareq.RetryPolicy{MaxAttempts: 4, Backoff: fixedBackoff(time.Duration(1+random.IntN(2000)) * time.Millisecond)}
	cfg.Logger = slog.New(slog.DiscardHandler)

	var mu sync.Mutex
	fates := map[string]*fate{}
	for range 1 + random.IntN(6) {
		f := &fate{notBefore: time.Now().Add(time.Duration(random.IntN(2)) * 2 * time.Second)}
		for range random.IntN(3) {
			f.script = append(f.script, []string{"fail", "snooze", "slow fail"}[random.IntN(3)])
		}
		f.script = append(f.script, []string{"succeed", "slow succeed", "fail", "reject", "slow reject"}[random.IntN(5)])
		id, err := stepTask.Enqueue(t.Context(), broker.Queue("jobs"), step{}, shareq.At(f.notBefore))
		kafkatest.Must(t, err)
		fates[id] = f
	}
	muxOf := func(process context.Context) *shareq.Mux {
		return stepMux(func(ctx context.Context, job stepJob) error {
			mu.Lock()
			f := fates[job.ID]
			do := f.script[min(f.runs, len(f.script)-1)]
			mu.Unlock()
			if time.Now().Before(f.notBefore) {
				t.Errorf("%s ran early", job.ID)
			}
			takes := 5 * time.Millisecond
			if quick, slow := strings.CutPrefix(do, "slow "); slow {
				do, takes = quick, 2*cfg.Lease
			}
			select {
			case <-time.After(takes):
			case <-ctx.Done():
			}
			if err := errors.Join(process.Err(), ctx.Err()); err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			switch f.runs++; do {
			case "fail":
				return errors.New("failed")
			case "snooze":
				return shareq.Snooze(time.Second)
			case "reject":
				return shareq.Permanent(errors.New("rejected"))
			}
			f.succeeded = true
			return nil
		})
	}

	// Three crashes leave the broker's five deliveries enough to rescue a job.
	dial := broker.Client().OptValue(kgo.Dialer).(func(context.Context, string, string) (net.Conn, error))
	for range 3 {
		process := newMortal(dial, 1+random.IntN(8), random.IntN(2) == 0)
		doomed := cfg
		doomed.KafkaOptions = []kgo.Opt{kgo.Dialer(process.dial)}
		stop := broker.Work(doomed, muxOf(process.alive))
		select {
		case <-process.alive.Done():
		case <-time.After(10 * time.Second): // it had no more to write, so this is a deploy
		}
		stop()
		process.die()
		evictMembers(t, broker.Client())
	}
	broker.Work(cfg, muxOf(t.Context()))
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	kafkatest.Must(t, broker.Drain(ctx, cfg))

	mu.Lock()
	defer mu.Unlock()
	dead := map[string]bool{}
	for _, l := range broker.DeadLetters(cfg) {
		dead[l.ID] = true
		script := strings.Join(fates[l.ID].script, ",")
		earned := map[shareq.Reason]bool{
			shareq.ReasonPermanent:     strings.Contains(script, "reject"),
			shareq.ReasonExhausted:     strings.Contains(script, "fail"),
			shareq.ReasonDeliveryLimit: cfg.DisableTimers,
		}
		if !earned[l.Reason] {
			t.Errorf("a job that does %s is dead as %s", script, l.Reason)
		}
	}
	for id, f := range fates {
		if !f.succeeded && !dead[id] {
			t.Errorf("a job that does %v has vanished after %d runs", f.script, f.runs)
		}
	}
}

// evictMembers saves the wait for sessions to run out, which kfake forgets to
// start for a consumer that dies in the middle of a rebalance.
func evictMembers(t *testing.T, client *kgo.Client) {
	owners, err := kadm.NewClient(client).DescribeGroups(t.Context(), "jobs.timers")
	kafkatest.Must(t, err)
	for _, member := range owners["jobs.timers"].Members {
		leave := &kmsg.LeaveGroupRequest{Group: "jobs.timers", Members: []kmsg.LeaveGroupRequestMember{{MemberID: member.MemberID}}}
		_, err := leave.RequestWith(t.Context(), client)
		kafkatest.Must(t, err)
	}
	groups, err := kadm.NewClient(client).DescribeShareGroups(t.Context(), "jobs", "jobs.retry")
	kafkatest.Must(t, err)
	for name, group := range groups {
		for _, member := range group.Members {
			_, err := (&kmsg.ShareGroupHeartbeatRequest{GroupID: name, MemberID: member.MemberID, MemberEpoch: -1}).RequestWith(t.Context(), client)
			kafkatest.Must(t, err)
		}
	}
}

// mortal is the network of a process that dies at one of its writes.
type mortal struct {
	alive context.Context
	die   context.CancelFunc
	next  func(context.Context, string, string) (net.Conn, error)

	mu          sync.Mutex
	writesLeft  int
	lastArrives bool
}

func newMortal(dial func(context.Context, string, string) (net.Conn, error), writes int, lastArrives bool) *mortal {
	m := &mortal{next: dial, writesLeft: writes, lastArrives: lastArrives}
	m.alive, m.die = context.WithCancel(context.Background())
	return m
}

func (m *mortal) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if m.alive.Err() != nil {
		return nil, net.ErrClosed
	}
	conn, err := m.next(ctx, network, address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(m.alive, func() { conn.Close() })
	return mortalConn{conn, m}, nil
}

type mortalConn struct {
	net.Conn
	*mortal
}

func (c mortalConn) Write(request []byte) (int, error) {
	if !isWrite(request) {
		return c.Conn.Write(request)
	}
	c.mu.Lock()
	c.writesLeft--
	left := c.writesLeft
	c.mu.Unlock()
	if left > 0 {
		return c.Conn.Write(request)
	}
	if left == 0 && c.lastArrives {
		_, _ = c.Conn.Write(request)
	}
	c.die()
	return 0, net.ErrClosed
}

func isWrite(request []byte) bool {
	key := kmsg.Key(binary.BigEndian.Uint16(request[4:]))
	if key != kmsg.ShareFetch {
		return key == kmsg.Produce || key == kmsg.ShareAcknowledge
	}
	fetch := kmsg.ShareFetchRequest{Version: int16(binary.BigEndian.Uint16(request[6:]))}
	body := request[14+binary.BigEndian.Uint16(request[12:])+1:] // after the client id and its tags
	return fetch.ReadFrom(body) == nil && len(fetch.Topics) > 0 &&
		slices.ContainsFunc(fetch.Topics[0].Partitions, func(p kmsg.ShareFetchRequestTopicPartition) bool { return len(p.AcknowledgementBatches) > 0 })
}
