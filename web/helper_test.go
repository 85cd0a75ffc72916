package web

import (
	"context"
	"errors"
	"fmt"
	"html"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker"
)

func TestMain(m *testing.M) {
	kafkatest.TuneTests()
	goleak.VerifyTestMain(m)
}

var must = kafkatest.Must

const prefix = "/admin/jobs/"

// rig is a handler for a queue that no other test uses, mounted under prefix.
type rig struct {
	t         *testing.T
	kafka     *kafkatest.Cluster
	name      string
	inspector *inspect.Inspector
	producer  *shareq.Queue
	handler   *Handler
	server    *httptest.Server
	log       lockedBuffer
}

type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// byRole lets in "ada", who can change, unless the request has another Role.
func byRole(r *http.Request) (User, error) {
	switch r.Header.Get("Role") {
	case "stranger":
		return User{Name: "eve", CanChange: true}, errors.New("no session")
	case "reader":
		return User{Name: "bob"}, nil
	case "nameless":
		return User{CanChange: true}, nil
	}
	return User{Name: "ada", CanChange: true}, nil
}

func newRig(t *testing.T, changes ...func(*Config)) *rig {
	t.Helper()
	t.Parallel()
	return newRigOn(t, kafkatest.Start(t), changes...)
}

func newRigOn(t *testing.T, cluster *kafkatest.Cluster, changes ...func(*Config)) *rig {
	t.Helper()
	r := &rig{t: t, kafka: cluster, name: kafkatest.Name()}
	cfg := Config{Brokers: r.kafka.Brokers, Queues: []inspect.Config{{Queue: r.name}}, Authorize: byRole, Logger: slog.New(slog.NewTextHandler(&r.log, nil))}
	for _, change := range changes {
		change(&cfg)
	}
	own := inspect.Config{Queue: r.name}
	if cfg.Queues != nil {
		own = cfg.Queues[0]
	}
	r.inspector = r.setUp(own)
	var err error
	r.producer, err = shareq.NewQueue(r.kafka.Client, r.name)
	must(t, err)
	handler, err := New(cfg)
	must(t, err)
	r.handler = handler
	mux := http.NewServeMux()
	mux.Handle(prefix, handler)
	mux.Handle("/stripped/", http.StripPrefix("/stripped", handler))
	mux.Handle("/stripped", http.StripPrefix("/stripped", handler))
	r.server = httptest.NewServer(mux)
	r.server.Client().CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	t.Cleanup(func() {
		handler.Close()
		r.server.Close()
		if log := r.log.String(); strings.Contains(log, "level=ERROR") {
			t.Errorf("the log has an error:\n%s", log)
		}
	})
	return r
}

func (r *rig) setUp(cfg inspect.Config) *inspect.Inspector {
	r.t.Helper()
	cfg.Brokers = r.kafka.Brokers
	in, err := inspect.New(cfg)
	must(r.t, err)
	r.t.Cleanup(in.Close)
	_, err = in.Setup(r.t.Context(), inspect.SetupOptions{Partitions: 2})
	must(r.t, err)
	return in
}

// link returns the relative address of one of the queue's routes.
func (r *rig) link(route string, pairs ...string) string {
	return link(route, append([]string{"queue", r.name}, pairs...)...)
}

func (r *rig) url(relative string) string {
	return r.server.URL + prefix + strings.TrimPrefix(relative, "./")
}

type response struct {
	status int
	header http.Header
	body   string
}

// shows looks in the page as a reader sees it.
func (p response) shows(text string) bool { return strings.Contains(html.UnescapeString(p.body), text) }

// send takes headers as pairs.
func (r *rig) send(method, relative, form string, headers ...string) response {
	r.t.Helper()
	req, err := http.NewRequestWithContext(r.t.Context(), method, r.url(relative), strings.NewReader(form))
	must(r.t, err)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := r.server.Client().Do(req)
	must(r.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(r.t, err)
	return response{resp.StatusCode, resp.Header, string(body)}
}

func (r *rig) get(relative string) response {
	r.t.Helper()
	return r.send(http.MethodGet, relative, "")
}

// post returns the address of the page after a change.
func (r *rig) post(relative string) string {
	r.t.Helper()
	p := r.send(http.MethodPost, relative, "")
	if p.status != http.StatusSeeOther {
		r.t.Fatalf("POST %s: status %d\n%s", relative, p.status, p.body)
	}
	return p.header.Get("Location")
}

func (r *rig) await(relative, text string) (p response) {
	r.t.Helper()
	defer func() {
		if !p.shows(text) {
			r.t.Logf("the page is:\n%s", p.body)
		}
	}()
	kafkatest.Eventually(r.t, fmt.Sprintf("%s shows %q", relative, text), func() bool {
		p = r.get(relative)
		return p.shows(text)
	})
	return p
}

// carryOut prepares an action and confirms it, and returns the address of its page.
func (r *rig) carryOut(question string, pairs ...string) string {
	r.t.Helper()
	page := r.post(r.link("prepare", pairs...))
	r.await(page, question)
	return r.post(strings.Replace(page, "./operation", "./confirm", 1))
}

func (r *rig) letter(id, kind, errorText string, headers ...kgo.RecordHeader) *kgo.Record {
	source := wire.Position{Topic: r.name, Offset: 1 << 40}
	headers = append(headers, kgo.RecordHeader{Key: wire.HeaderKind, Value: []byte(kind)}, kgo.RecordHeader{Key: wire.HeaderID, Value: []byte(id)})
	letter := wire.Letter{
		Job:   wire.Job{ID: id, Kind: kind, Value: []byte(`"args"`), Source: source, EnqueuedAt: time.Now(), Headers: headers},
		Queue: r.name, Group: r.name, Reason: string(shareq.ReasonExhausted), Error: errorText, Attempts: 3, FailedAt: time.Now(), Rejected: source,
	}
	return letter.Record(r.name + ".dlq")
}

func (r *rig) bury(n int, kind, errorText string) {
	r.t.Helper()
	var records []*kgo.Record
	for i := range n {
		records = append(records, r.letter(fmt.Sprint(kind, "-", i), kind, errorText))
	}
	r.kafka.Produce(records...)
}

func (r *rig) enqueue(specs ...shareq.Spec) {
	r.t.Helper()
	_, err := r.producer.Send(r.t.Context(), specs...)
	must(r.t, err)
}

func (r *rig) stats() inspect.Stats {
	r.t.Helper()
	stats, err := r.inspector.Stats(r.t.Context())
	must(r.t, err)
	return stats
}

func (r *rig) awaitState(id string, state inspect.JobState) {
	r.t.Helper()
	kafkatest.Eventually(r.t, id+" is "+string(state), func() bool {
		job, err := r.inspector.Job(r.t.Context(), id)
		must(r.t, err)
		return job.State == state
	})
}

// work runs a worker until the test ends.
func (r *rig) work(mux *shareq.Mux, changes ...func(*worker.Config)) {
	r.t.Helper()
	cfg := worker.Config{Brokers: r.kafka.Brokers, Queue: r.name, DeadLetterTopic: r.name + ".dlq", ShutdownTimeout: time.Millisecond, Logger: slog.New(slog.DiscardHandler)}
	for _, change := range changes {
		change(&cfg)
	}
	w, err := worker.New(cfg, mux)
	must(r.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- w.Run(ctx) }()
	r.t.Cleanup(func() {
		cancel()
		if err := <-done; err != nil {
			r.t.Errorf("the worker failed: %v", err)
		}
	})
}

func runUntilStopped(ctx context.Context, job shareq.Job[string]) error {
	job.SetProgress(3, 8)
	<-ctx.Done()
	return context.Cause(ctx)
}

func succeed(context.Context, shareq.Job[string]) error { return nil }
