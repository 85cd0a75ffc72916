package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/worker/internal/runner"
)

const (
	maxMatchedQueues = 100

	listInterval = 2 * time.Second
	listTimeout  = 10 * time.Second

	// missesToDrop keeps a queue through one answer of a broker whose metadata is behind.
	missesToDrop = 2

	// restartPause is how long a queue that could not start waits for its next try.
	restartPause = 10 * time.Second
)

// matchedQueues is the queues that a worker has by its patterns. Only the goroutine in
// follow adds and removes them, and each has a goroutine that works it.
type matchedQueues struct {
	worker  *Worker
	working sync.WaitGroup
	warning rate.Sometimes

	mu      sync.Mutex
	queues  map[string]*matchedQueue
	listed  bool  // once at least
	problem error // about the worker's life, or topics that it has no room for
	closed  bool
}

type matchedQueue struct {
	topicID [16]byte
	misses  int
	stop    context.CancelFunc

	// These are under the lock of all.
	runner  *runner.Runner // nil between two
	failure error          // of its last runner, until another is ready
	awaited bool           // it was there at the start, and has not been ready yet
	ended   bool
}

func newMatchedQueues(w *Worker) *matchedQueues {
	return &matchedQueues{worker: w, queues: map[string]*matchedQueue{}, warning: rate.Sometimes{Interval: time.Minute}}
}

// connect makes a cluster that cannot be used an error at the start, even if no topic matches.
func (m *matchedQueues) connect(ctx context.Context, control *kgo.Client) error {
	return admin.CheckCluster(ctx, control)
}

// follow works the topics that match until ctx ends, and returns when all have drained.
func (m *matchedQueues) follow(ctx context.Context, clients runner.Clients) {
	defer m.working.Wait()
	for {
		listing, cancel := context.WithTimeout(ctx, listTimeout)
		topics, err := admin.ListTopics(listing, clients.Control)
		cancel()
		if err == nil {
			err = m.update(ctx, clients, topics)
		}
		if err != nil && ctx.Err() == nil {
			m.warning.Do(func() { m.worker.cfg.Logger.Error("not all topics that match a pattern are worked", "error", err) })
		}
		select {
		case <-ctx.Done():
			m.setProblem(errors.New("the worker is shutting down"))
			return
		case <-time.After(listInterval):
		}
	}
}

// update stops the queues whose topics are gone, and starts the new ones that there is room for.
func (m *matchedQueues) update(ctx context.Context, clients runner.Clients, topics map[string][16]byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.queues, func(_ string, q *matchedQueue) bool { return q.ended })
	for name, q := range m.queues {
		if q.misses++; topics[name] == q.topicID && q.misses <= missesToDrop {
			q.misses = 0
		} else if q.misses == missesToDrop {
			m.worker.cfg.Logger.Warn("a queue's topic is deleted or no longer visible, so the worker drops it; its retries and timers stay where they are", "queue", name)
			q.stop()
		}
		if q.runner != nil && q.runner.NeedsRestart() {
			q.stop() // the next listing after its end starts it again
		}
	}
	var left []string
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		queue, matches := m.worker.cfg.match(name)
		switch {
		case !matches || m.queues[name] != nil:
		case len(m.queues) == maxMatchedQueues:
			left = append(left, name)
		default:
			ctx, stop := context.WithCancel(ctx)
			q := &matchedQueue{topicID: topics[name], stop: stop, awaited: !m.listed}
			m.queues[name] = q
			m.working.Go(func() { m.work(ctx, clients, queue, q) })
		}
	}
	m.listed, m.problem = true, nil
	if len(left) > 0 {
		m.problem = admin.Remedy(nil, fmt.Sprintf("%d topics, the first %q, match a pattern and are not worked, since a worker takes %d", len(left), left[0], maxMatchedQueues),
			"divide the topics among workers with narrower patterns")
	}
	return m.problem
}

// work runs a queue until ctx ends. One that cannot start is tried again, and stops no other.
func (m *matchedQueues) work(ctx context.Context, clients runner.Clients, queue Queue, q *matchedQueue) {
	defer q.stop()
	for ctx.Err() == nil {
		if err := m.runOnce(ctx, clients, queue, q); err != nil && ctx.Err() == nil {
			m.worker.cfg.Logger.Error("a queue that matches a pattern cannot start, and will be tried again", "queue", queue.Name, "error", err)
			m.locked(func() { q.failure = err })
		}
		idle.Sleep(ctx, restartPause)
	}
	m.locked(func() { q.ended = true })
}

func (m *matchedQueues) runOnce(ctx context.Context, clients runner.Clients, queue Queue, q *matchedQueue) error {
	var matched int
	m.locked(func() { matched = len(m.queues) })
	r, err := m.worker.newRunner(queue, matched)
	if err != nil {
		return err
	}
	m.locked(func() { q.runner = r })
	defer func() {
		m.locked(func() { q.runner = nil })
		r.Metrics().Unregister(m.worker.cfg.Metrics) // before Close, which lets another worker take the names
		r.Close()
	}()
	if err := r.Connect(ctx, clients); err != nil {
		return err
	}
	return r.Serve(ctx)
}

// ready leaves out a queue that is joining or leaving, so that a new topic takes no worker out of service.
func (m *matchedQueues) ready() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.closed:
		return runner.ErrStopped
	case !m.listed:
		return errors.New("the worker is looking for the topics that match its patterns")
	}
	problems := []error{m.problem}
	for _, name := range slices.Sorted(maps.Keys(m.queues)) {
		if q := m.queues[name]; q.misses == 0 && !q.ended {
			problems = append(problems, inQueue(name, q.problem()))
		}
	}
	return errors.Join(problems...)
}

func (q *matchedQueue) problem() error {
	notReady := errors.New("the worker is starting")
	if q.runner != nil {
		notReady = q.runner.Ready()
	}
	switch {
	case notReady == nil:
		q.failure, q.awaited = nil, false
		return nil
	case q.failure != nil:
		return q.failure
	case q.awaited:
		return notReady
	case q.runner != nil:
		return q.runner.Problem()
	}
	return nil
}

// live leaves out the queues' own topics, since a queue that needs a restart gets one.
func (m *matchedQueues) live() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return runner.ErrStopped
	}
	return m.worker.pool.Stuck()
}

func (m *matchedQueues) setProblem(err error) { m.locked(func() { m.problem = err }) }

func (m *matchedQueues) close() { m.locked(func() { m.closed = true }) }

func (m *matchedQueues) locked(do func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	do()
}
