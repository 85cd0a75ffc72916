package shareqtest

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/unplug"
	"github.com/shareq-go/shareq/worker"
)

// Kill ends every worker of [Broker.Work] as kill -9 would, and a new one takes the place of each. Nothing that
// the old ones do reaches the broker any more, though their handlers go on until they return or see their contexts end.
// It may be called from a handler.
//
// A job with a lease, as each with steps has, runs again only once that has run out. So use fake time, or a short Lease.
func (b *Broker) Kill() {
	b.crashes.mu.Lock()
	defer b.crashes.mu.Unlock()
	for p := range b.crashes.living {
		p.kill()
	}
}

// CrashPoint is a moment in a step.
type CrashPoint int

// The moments.
const (
	// AfterStep is once a step is recorded, so that the handler runs again from the top and finds it done.
	AfterStep CrashPoint = 1 << iota
	// BeforeRecord is once a step's function has returned, so that it runs a second time, with the same key.
	BeforeRecord
)

// CrashAt has a worker killed, as by [Broker.Kill], the first time that each step of each job comes to
// one of the points. A handler that gives the same outcome then is safe against crashes. With no point, the crashes end.
func (b *Broker) CrashAt(points ...CrashPoint) {
	b.crashes.mu.Lock()
	defer b.crashes.mu.Unlock()
	b.crashes.points = slices.Clone(points)
}

// crashes is the workers that can be killed, and where they are to be.
type crashes struct {
	mu     sync.Mutex
	living map[*process]bool
	points []CrashPoint
	past   map[crash]bool
}

type crash struct {
	stepKey string
	point   CrashPoint
}

// process is one life of a worker.
type process struct {
	*worker.Worker
	crashes *crashes
	dialer  unplug.Dialer
	killed  context.Context
	end     context.CancelFunc
}

// newProcess returns one that must be closed.
func (b *Broker) newProcess(cfg worker.Config, mux *shareq.Mux) (*process, error) {
	p := &process{crashes: &b.crashes}
	p.killed, p.end = context.WithCancel(context.Background())
	if configured, err := kgo.NewClient(cfg.KafkaOptions...); err == nil { // or else the worker says what is wrong
		p.dialer.Dial = configured.OptValue(kgo.Dialer).(func(context.Context, string, string) (net.Conn, error))
		configured.Close()
		cfg.KafkaOptions = append(slices.Clip(cfg.KafkaOptions), kgo.Dialer(p.dialer.DialContext))
	}
	cfg.Logger = slog.New(whileAlive{Handler: cmp.Or(cfg.Logger, slog.Default()).Handler(), process: p})
	var err error
	if p.Worker, err = worker.New(cfg, mux); err != nil {
		return nil, err
	}
	b.crashes.mu.Lock()
	defer b.crashes.mu.Unlock()
	b.crashes.living[p] = true
	return p, nil
}

func (p *process) close() {
	p.crashes.mu.Lock()
	defer p.crashes.mu.Unlock()
	delete(p.crashes.living, p)
}

func (p *process) kill() {
	p.dialer.Unplug()
	p.end()
}

// crashAtStep is a steprun.Crasher.
func (p *process) crashAtStep(key string, isRecorded bool) bool {
	c, at := p.crashes, crash{stepKey: key, point: BeforeRecord}
	if isRecorded {
		at.point = AfterStep
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.killed.Err() == nil && slices.Contains(c.points, at.point) && !c.past[at] {
		c.past[at] = true
		p.kill()
	}
	return p.killed.Err() != nil
}

// whileAlive keeps a killed worker's complaints out of the test's log.
type whileAlive struct {
	slog.Handler
	process *process
}

func (h whileAlive) Enabled(ctx context.Context, level slog.Level) bool {
	return !h.process.dialer.IsUnplugged() && h.Handler.Enabled(ctx, level)
}

func (h whileAlive) WithAttrs(attrs []slog.Attr) slog.Handler {
	return whileAlive{Handler: h.Handler.WithAttrs(attrs), process: h.process}
}

func (h whileAlive) WithGroup(name string) slog.Handler {
	return whileAlive{Handler: h.Handler.WithGroup(name), process: h.process}
}

// removeOwners takes a dead worker out of the groups of timers and gates. The broker would never do so if it died
// while it was joining. Any living member is removed too, and joins again.
func (s *supervisor) removeOwners(ctx context.Context) {
	queues, _ := s.queuesOf(ctx, s.cfg) // the next worker shows what is wrong
	for _, names := range queues {
		for _, group := range []string{names.Timers, names.Gates} {
			leave := kmsg.LeaveGroupRequest{Group: group}
			for _, member := range cmp.Or(s.cluster.GroupInfo(group), new(kfake.GroupInfo)).Members {
				leave.Members = append(leave.Members, kmsg.LeaveGroupRequestMember{MemberID: member.MemberID})
			}
			_, _ = leave.RequestWith(ctx, s.client)
		}
	}
}
