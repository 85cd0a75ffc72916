package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
)

const (
	maxQueues = 200

	// The cluster is searched for queues again when a page needs them after searchEvery.
	searchEvery, searchTimeout = 5 * time.Second, 15 * time.Second
)

// queue is one group's view of one queue.
type queue struct {
	Name, Group string
	HasTimers   bool

	inspector *inspect.Inspector
	options   []shareq.QueueOption // for its jobs; they keep the cache of its keys
	monitor   monitor
}

// OwnGroup returns "" for the default group.
func (q *queue) OwnGroup() string {
	if q.Group == q.Name {
		return ""
	}
	return q.Group
}

// Link returns the address of one of the queue's routes.
func (q *queue) Link(route string, pairs ...string) string {
	return link(route, append([]string{"queue", q.Name, "group", q.OwnGroup()}, pairs...)...)
}

// queueList is the queues that are shown.
type queueList struct {
	mu        sync.Mutex
	queues    []*queue      // replaced, never changed
	searched  time.Time     // when the last search ended
	searching chan struct{} // closed when the one under way ends; nil if there is none
	err       error         // of the last search
}

func (l *queueList) all() []*queue {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.queues
}

func (l *queueList) find(name, group string) *queue {
	queues := l.all()
	if i := slices.IndexFunc(queues, func(q *queue) bool { return q.Name == name && q.Group == cmp.Or(group, name) }); i >= 0 {
		return queues[i]
	}
	return nil
}

func (h *Handler) openQueue(cfg inspect.Config) (*queue, error) {
	cfg.Brokers, cfg.KafkaOptions = h.cfg.Brokers, h.connection
	if cfg.Seal == nil {
		cfg.Seal = h.cfg.Seal
	}
	inspector, err := inspect.New(cfg)
	if err != nil {
		return nil, err
	}
	name := strings.TrimSpace(cfg.Queue)
	q := &queue{Name: name, Group: cmp.Or(strings.TrimSpace(cfg.Group), name), HasTimers: !cfg.DisableTimers, inspector: inspector}
	if cfg.Seal != nil {
		q.options = append(q.options, shareq.WithSeal(cfg.Seal))
	}
	return q, nil
}

func (h *Handler) openGivenQueues() error {
	if len(h.cfg.Queues) > maxQueues {
		return fmt.Errorf("there are %d, and the most is %d", len(h.cfg.Queues), maxQueues)
	}
	for _, cfg := range h.cfg.Queues {
		if cfg.Brokers != nil || cfg.KafkaOptions != nil {
			return fmt.Errorf("%q has Brokers or KafkaOptions of its own; all queues use the handler's", cfg.Queue)
		}
		if h.queues.find(strings.TrimSpace(cfg.Queue), strings.TrimSpace(cfg.Group)) != nil {
			return fmt.Errorf("%q is there twice with one group", cfg.Queue)
		}
		q, err := h.openQueue(cfg)
		if err != nil {
			return err
		}
		h.queues.queues = append(h.queues.queues, q)
	}
	return nil
}

// refreshQueues starts a search if one is due, and returns the last one's error. It waits for the
// search only if told to.
func (h *Handler) refreshQueues(ctx context.Context, wait bool) error {
	l := &h.queues
	l.mu.Lock()
	if h.cfg.Queues == nil && l.searching == nil && time.Since(l.searched) > searchEvery {
		l.searching = make(chan struct{})
		h.background.Go(func() { h.searchQueues(h.life) })
	}
	searching := l.searching
	l.mu.Unlock()
	if wait && searching != nil {
		select {
		case <-searching:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// searchQueues is the only writer of the list, once New has returned.
func (h *Handler) searchQueues(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	l := &h.queues
	found, err := inspect.FindQueues(ctx, h.client)
	if len(found) > maxQueues {
		err = refuse(http.StatusOK, fmt.Sprintf("The cluster has %d queues, and only the first %d are shown.", len(found), maxQueues), "Name the queues that you want to see.")
		found = found[:maxQueues]
	}
	before, kept := l.all(), []*queue{}
	for _, cfg := range found {
		q := l.find(cfg.Queue, cfg.Group)
		if q == nil || q.HasTimers == cfg.DisableTimers {
			var openErr error
			if q, openErr = h.openQueue(cfg); openErr != nil {
				err = errors.Join(err, openErr)
				continue
			}
		}
		kept = append(kept, q)
	}
	for _, q := range before {
		replaced := slices.ContainsFunc(kept, func(k *queue) bool { return k.Name == q.Name && k.Group == q.Group })
		switch {
		case slices.Contains(kept, q):
		case !replaced && len(kept) < maxQueues && (err != nil || (!q.HasTimers && !q.monitor.missesTopic())): // only its workers show a queue without timers
			kept = append(kept, q)
		default:
			defer q.close()
		}
	}
	slices.SortStableFunc(kept, func(a, b *queue) int { return strings.Compare(a.Name, b.Name) })
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.searching)
	l.queues, l.searched, l.searching, l.err = kept, time.Now(), nil, err
}

func (q *queue) close() {
	q.monitor.stop()
	q.inspector.Close()
}

func (h *Handler) findQueue(ctx context.Context, name, group string) (*queue, error) {
	err := h.refreshQueues(ctx, h.queues.find(name, group) == nil)
	if q := h.queues.find(name, group); q != nil {
		h.watch(q)
		return q, nil
	}
	return nil, cmp.Or(err, refuse(http.StatusNotFound, fmt.Sprintf("There is no queue %.250q here.", name), "Choose one in the overview."))
}
