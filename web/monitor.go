package web

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/idle"
)

const (
	// A queue is sampled every sampleEvery, or less often among many queues or if that is slow.
	sampleEvery, samplePerQueue = 2 * time.Second, 100 * time.Millisecond

	// A first sample that takes longer than sampleTimeout is taken up again where it was.
	sampleTimeout = 30 * time.Second

	// history is how long samples are kept, and taken after a page has last shown the queue.
	history = 5 * time.Minute

	// The figures count as out of date while a sample has been under way for staleAfter.
	staleAfter = 10 * time.Second

	// The doctor looks at a queue every diagnoseEvery, or after diagnoseRest times as long as that took.
	diagnoseEvery, diagnoseRest = time.Minute, 20
	diagnosesAtOnce             = 4
)

// sample is a queue's state at one moment.
type sample struct {
	inspect.Health
	PauseList []inspect.Pause
	at        time.Time
	settled   int64
}

// Backlog is negative while Kafka does not tell.
func (s sample) Backlog() int64 {
	if s.Stats.Backlog < 0 || s.Stats.RetryBacklog < 0 {
		return -1
	}
	return s.Stats.Backlog + s.Stats.RetryBacklog
}

// isAlikeForDoctor reports whether the figures that the doctor's own checks go by are the same.
func (s sample) isAlikeForDoctor(other sample) bool {
	return s.Stats.Paused == other.Stats.Paused && (s.Stats.Workers == 0) == (other.Stats.Workers == 0)
}

// monitor samples a queue in the background, so that no page waits for a queue in trouble.
type monitor struct {
	mu       sync.Mutex
	samples  []sample  // oldest first
	err      error     // of the last try
	began    time.Time // the last try
	changed  time.Time // the queue, by a request
	wantedAt time.Time
	trying   time.Time // when the try that is under way began; zero if there is none

	checks    []inspect.Finding // what the doctor has found beside the health
	checkedAt time.Time         // when it began to; zero until it has

	sampleNow, diagnoseNow idle.Signal // nil until it first samples

	cancel context.CancelFunc // nil unless it samples
	tried  chan struct{}      // closed after the first try since it began to
}

// watch keeps the queue's monitor going, and returns a channel that is closed once it has tried.
func (h *Handler) watch(q *queue) <-chan struct{} {
	m := &q.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.wantedAt = time.Now(); m.cancel == nil {
		ctx, cancel := context.WithCancel(h.life)
		tried := make(chan struct{})
		sampleNow, diagnoseNow := idle.NewSignal(), idle.NewSignal()
		m.cancel, m.tried, m.sampleNow, m.diagnoseNow = cancel, tried, sampleNow, diagnoseNow
		h.background.Go(func() { h.keepDiagnosing(ctx, q, diagnoseNow) })
		h.background.Go(func() {
			defer cancel()
			h.keepSampling(ctx, q, sampleNow, sync.OnceFunc(func() { close(tried) }))
		})
	}
	return m.tried
}

func (h *Handler) keepSampling(ctx context.Context, q *queue, now idle.Signal, tried func()) {
	for {
		start := time.Now()
		q.monitor.setTrying(start)
		q.takeSample(ctx)
		q.monitor.setTrying(time.Time{})
		tried()
		if !now.AwaitWithin(ctx, max(sampleEvery, samplePerQueue*time.Duration(len(h.queues.all())), min(time.Since(start), 5*sampleEvery))) {
			return
		}
		if q.monitor.endIfUnwanted() {
			return
		}
	}
}

func (h *Handler) keepDiagnosing(ctx context.Context, q *queue, now idle.Signal) {
	for h.diagnosing.Acquire(ctx, 1) == nil {
		start := time.Now()
		limited, cancel := context.WithTimeout(ctx, pageTimeout)
		_, err := q.diagnose(limited)
		cancel()
		h.diagnosing.Release(1)
		pause := max(diagnoseEvery, diagnoseRest*time.Since(start))
		if err != nil || q.State().hasCheckFault { // so that the page soon shows that it is mended
			pause /= 4
		}
		now.AwaitWithin(ctx, pause)
	}
}

// diagnose is also for the doctor's page, so that all pages then say the same.
func (q *queue) diagnose(ctx context.Context) ([]inspect.Finding, error) {
	began := time.Now()
	findings, err := q.inspector.Diagnose(ctx)
	m := &q.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil && began.After(m.checkedAt) {
		m.checkedAt = began
		m.checks = slices.DeleteFunc(slices.Clone(findings), func(f inspect.Finding) bool {
			return f.Severity == inspect.SeverityOK || f.Subject == inspect.SubjectJobs
		})
	}
	return findings, err
}

func (m *monitor) setTrying(since time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.trying = since
}

func (m *monitor) endIfUnwanted() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.wantedAt) > history {
		m.cancel, m.samples, m.err, m.checks, m.checkedAt = nil, nil, nil, nil, time.Time{}
	}
	return m.cancel == nil
}

func (m *monitor) missesTopic() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return errors.Is(m.err, shareq.ErrMissingTopic)
}

func (m *monitor) noteChange() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.changed = time.Now()
}

// wakeIfOutdated is for a change whose own sample has not come in time.
func (m *monitor) wakeIfOutdated() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.began.After(m.changed) {
		m.sampleNow.Send()
	}
}

func (m *monitor) stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.cancel != nil {
		m.cancel()
	}
}

// takeSample is also for a change to call, so that the page after it shows its effect.
func (q *queue) takeSample(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, sampleTimeout)
	defer cancel()
	began := time.Now()
	health, err := q.inspector.Health(ctx)
	s := sample{Health: health}
	if err == nil && health.Stats.Pauses > 0 {
		s.PauseList, err = q.inspector.Pauses(ctx)
	}
	if err == nil && s.Backlog() >= 0 {
		s.settled, err = q.inspector.Settled(ctx)
	}
	s.at = time.Now()
	isSlow := ctx.Err() == context.DeadlineExceeded && q.answers(context.WithoutCancel(ctx))

	m := &q.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	if began.Before(m.began) || ctx.Err() == context.Canceled { // a later try has overtaken it, or its request has ended
		return
	}
	if isSlow && len(m.samples) == 0 { // a first look at a large queue goes on from where it was
		m.err = nil
		return
	}
	hadFailed := m.err != nil
	if m.began, m.err = began, err; err == nil {
		if last := len(m.samples) - 1; hadFailed || (last >= 0 && !m.samples[last].isAlikeForDoctor(s)) {
			m.diagnoseNow.Send()
		}
		fresh := slices.IndexFunc(m.samples, func(old sample) bool { return time.Since(old.at) < history })
		if fresh < 0 {
			fresh = len(m.samples)
		}
		m.samples = append(m.samples[fresh:], s)
	}
}

// answers reports whether Kafka does.
func (q *queue) answers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, resampleWait)
	defer cancel()
	_, err := q.inspector.Settled(ctx)
	return err == nil
}

// State is the queue as a page shows it.
func (q *queue) State() queueState {
	m := &q.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	state := m.judge()
	if state.Outdated = !m.began.After(m.changed); state.Outdated && state.Latest != nil {
		state.Tone, state.Word, state.Findings = toneNeutral, "Updating…", nil
		state.Detail = "These figures are from before the last change."
	}
	return state
}
