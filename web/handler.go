package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq/internal/kafkaopts"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	maxQueryBytes = 64 << 10 // a cursor has an offset for each partition
	maxBodyBytes  = 1 << 20

	contentSecurityPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

// Handler serves the interface. Its links are relative, so it need not know where it is mounted.
type Handler struct {
	cfg         Config
	client      *kgo.Client // finds queues and enqueues
	connection  []kgo.Opt
	origins     http.CrossOriginProtection
	queues      queueList
	operations  operations
	submissions submissions
	diagnosing  *semaphore.Weighted // bounds the doctor's checks that no one waits for

	life       context.Context // ends at Close
	end        context.CancelFunc
	starting   sync.Mutex     // keeps background from growing during Close
	background sync.WaitGroup // requests that have entered, and the work that they start
}

// New returns a Handler, without connecting yet.
func New(cfg Config) (*Handler, error) {
	switch {
	case len(cfg.Brokers) == 0:
		return nil, errors.New("web: no brokers are given")
	case cfg.Authorize == nil:
		return nil, errors.New("web: Authorize is nil; it must say who may look at jobs, and who may change them")
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	brokers, err := kafkaopts.ParseBrokers(cfg.Brokers...)
	if err != nil {
		return nil, fmt.Errorf("web: Brokers: %w", err)
	}
	kafka, err := brokers.Adapt(append([]kgo.Opt{kgo.ClientID("shareq-web")}, cfg.KafkaOptions...)...)
	if err != nil {
		return nil, fmt.Errorf("web: KafkaOptions: %w", err)
	}
	h := &Handler{cfg: cfg, connection: kafka.Shared, diagnosing: semaphore.NewWeighted(diagnosesAtOnce)}
	h.operations.confirmWithin = confirmWithin
	for _, origin := range cfg.TrustedOrigins {
		if err := h.origins.AddTrustedOrigin(strings.ToLower(strings.TrimSuffix(strings.TrimSpace(origin), "/"))); err != nil {
			return nil, fmt.Errorf("web: TrustedOrigins: %w; write it as http://jobs.example.com", err)
		}
	}
	h.client, err = kafka.NewMainClient(kgo.RequiredAcks(kgo.AllISRAcks()), kgo.ProducerBatchMaxBytes(wire.MaxRecordBytes), kgo.AllowIdempotentProduceCancellation())
	if err != nil {
		return nil, fmt.Errorf("web: %w", err)
	}
	h.life, h.end = context.WithCancel(context.Background())
	if err := h.openGivenQueues(); err != nil {
		h.Close()
		return nil, fmt.Errorf("web: Queues: %w", err)
	}
	return h, nil
}

// Close stops the requests and bulk actions that are under way, and releases the connections.
func (h *Handler) Close() {
	h.starting.Lock()
	h.end()
	h.starting.Unlock()
	h.background.Wait()
	for _, q := range h.queues.all() {
		q.close()
	}
	h.client.Close()
}

// enter reports false once the handler is closed. Otherwise Close waits for background.Done.
func (h *Handler) enter() bool {
	h.starting.Lock()
	defer h.starting.Unlock()
	if h.life.Err() == nil {
		h.background.Add(1)
	}
	return h.life.Err() == nil
}

// ServeHTTP routes by the last segment of the path.
func (h *Handler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "same-origin")
	w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
	w.Header().Set("Cache-Control", "no-store")
	user, err := h.cfg.Authorize(req)
	if err != nil {
		http.Error(w, "You may not see this page. Sign in, or ask for access.", http.StatusForbidden)
		return
	}
	if !h.enter() {
		http.Error(w, "The server is shutting down.", http.StatusServiceUnavailable)
		return
	}
	defer h.background.Done()
	if whole, err := url.ParseRequestURI(req.RequestURI); req.URL.Path == "" && err == nil && !strings.HasSuffix(whole.Path, "/") {
		redirect(w, "./"+path.Base(whole.EscapedPath())+"/") // StripPrefix has left nothing for links to be relative to
		return
	}
	ctx, cancel := context.WithCancel(req.Context())
	defer cancel()
	defer context.AfterFunc(h.life, cancel)()

	_, name := path.Split(req.URL.Path)
	r := &request{handler: h, http: req.WithContext(ctx), w: w, User: user, Route: name}
	if err := h.admit(r); err != nil {
		r.showError(err)
		return
	}
	routes[name].serve(r)
}

// admit makes the checks that no route may go without.
func (h *Handler) admit(r *request) error {
	route, known := routes[r.Route]
	switch method := r.http.Method; {
	case !known:
		return refuse(http.StatusNotFound, "There is no such page.", "")
	case method != route.method && (method != http.MethodHead || route.method != http.MethodGet):
		r.w.Header().Set("Allow", route.method)
		return refuse(http.StatusMethodNotAllowed, "This address takes only "+route.method+" requests.", "")
	case len(r.http.URL.RawQuery) > maxQueryBytes:
		return refuse(http.StatusRequestURITooLong, "The address is too long.", "")
	case h.origins.Check(r.http) != nil:
		return refuseOrigin(r.http)
	case method == http.MethodPost && !r.User.CanChange:
		return refuse(http.StatusForbidden, "You can look, but not make changes.", "Ask for the right to change jobs.")
	case method == http.MethodPost && r.User.Name == "":
		return refuse(http.StatusForbidden, "A change is logged with who made it, and you have no name.", "Have Authorize set User.Name.")
	}
	r.http.Body = http.MaxBytesReader(r.w, r.http.Body, maxBodyBytes)
	if err := r.http.ParseForm(); err != nil {
		return badInput("The request cannot be read: %v. A form may have up to 1 MiB.", err)
	}
	return nil
}

// refuseOrigin tells a browser's own word from a guess by the Host header, which a proxy may have rewritten.
func refuseOrigin(req *http.Request) error {
	if req.Header.Get("Sec-Fetch-Site") != "" {
		return refuse(http.StatusForbidden, "The request came from another site, so nothing was changed.", "")
	}
	return refuse(http.StatusForbidden,
		fmt.Sprintf("The request came from a page of %.200q and reached this server as %.200q, so nothing was changed.", req.Header.Get("Origin"), req.Host),
		"If that page is this interface behind a proxy, have the proxy keep the Host header, or name the page's origin in TrustedOrigins (--trusted-origin).")
}

// changeTimeout bounds a change that a request waits for.
const changeTimeout = 30 * time.Second

// redirect keeps the target relative, which http.Redirect would not.
func redirect(w http.ResponseWriter, target string) {
	w.Header().Set("Location", target)
	w.WriteHeader(http.StatusSeeOther)
}
