package web

import (
	"strings"
	"sync"
	"time"

	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/browsertest"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

// behindProxy returns the address of a server that passes each request on to a handler.
func (r *rig) behindProxy(pass func(*http.Request) *Handler) string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		pass(req).ServeHTTP(w, req)
	}))
	r.t.Cleanup(proxy.Close)
	return proxy.URL + "/"
}

func TestAPageIsCurrentOrSaysThatItIsNot(t *testing.T) {
	r := newRig(t)
	var hanging sync.RWMutex
	address := r.behindProxy(func(*http.Request) *Handler {
		hanging.RLock()
		defer hanging.RUnlock()
		return r.handler
	})
	browser := browsertest.Start(t)
	r.open(browser, "jobs", "state", "paused")
	browser.Follow("#pause-queue")
	browser.Follow("#confirm")
	browser.AwaitText("#notice", "Paused.")
	r.enqueue(shareq.NewTask[string]("mail").Spec(""))
	browser.AwaitText(".queue", "with 1 job held back")

	browser.Follow(`.tabs a[href^="./gates"]`)
	must(t, r.inspector.Resume(t.Context(), inspect.Match{All: true}))
	browser.Back()
	browser.AwaitText(".queue", "No workers")
	wantNot(t, browser, ".queue", "Paused")

	browser.Open(address)
	browser.AwaitText("#live", "Live")
	hanging.Lock()
	release := sync.OnceFunc(hanging.Unlock)
	defer release()
	browser.AwaitText("#stale", "The server does not answer")
	wantNot(t, browser, "#live", "Live")
	release()
	browser.AwaitText("#live", "Live")
}

func TestTroubleComesFirstAndALongListHasItsPlace(t *testing.T) {
	r := newRig(t, func(c *Config) {
		for range 29 {
			c.Queues = append(c.Queues, inspect.Config{Queue: kafkatest.Name(), DisableTimers: true})
		}
	})
	queues := r.handler.cfg.Queues
	for _, cfg := range queues[1:29] { // the last has no topic
		r.kafka.CreateTopic(cfg.Queue, 1)
	}
	browser := browsertest.Start(t)
	browser.Emulate(1000, 800, "light")
	browser.Open(r.url("./"))
	browser.AwaitText("#summary .bad", "1 queue in trouble: "+queues[29].Queue)
	browser.AwaitText(".summary:first-child h2", queues[29].Queue)
	browser.AwaitText(".side nav", queues[17].Queue)

	r.bury(119, "mail", "no luck")
	r.kafka.Produce(r.letter("newest", "mail", "no luck")) // Letters that are made together can have one time, and so any order.
	r.open(browser, "jobs", "state", "dead", "kind", "mail")
	for _, step := range [][2]string{{"next", "51–100 of 120"}, {"next", "101–120 of 120"}, {"prev", "51–100 of 120"}, {"prev", "1–50 of 120"}} {
		browser.Follow("[rel=" + step[0] + "]")
		browser.ReloadUntil("#range", step[1])
	}
	if rows := browser.Text("td.job code"); !strings.HasPrefix(rows, "newest\n") {
		t.Errorf("the first page has:\n%s", rows)
	}
}

func TestAProxyThatRewritesHostIsNamedAndCanBeTrusted(t *testing.T) {
	r := newRig(t)
	var backend atomic.Pointer[Handler]
	backend.Store(r.handler)
	// A browser sends no Sec-Fetch-Site to a site that has neither HTTPS nor a loopback address.
	address := r.behindProxy(func(req *http.Request) *Handler {
		req.Host = "backend:8080"
		req.Header.Del("Sec-Fetch-Site")
		return backend.Load()
	})
	browser := browsertest.Start(t)
	browser.ExpectRefusals()
	enqueue := func() {
		browser.Open(address + r.link("new", "kind", "mail"))
		browser.Follow("#enqueue")
	}
	enqueue()
	browser.AwaitText(".problem", `reached this server as "backend:8080"`)
	browser.AwaitText(".problem", "TrustedOrigins")

	cfg := r.handler.cfg
	cfg.TrustedOrigins = []string{" " + strings.ToUpper(address)}
	trusting, err := New(cfg)
	must(t, err)
	defer trusting.Close()
	backend.Store(trusting)
	enqueue()
	browser.AwaitText("#notice", "enqueued")
	if jobs := r.stats().Backlog; jobs != 1 {
		t.Errorf("%d jobs are enqueued", jobs)
	}
}

func TestWhatHasExpiredSaysSo(t *testing.T) {
	r := newRig(t)
	r.handler.operations.confirmWithin = 3 * time.Second
	task, mux := shareq.NewTask[string]("mail", shareq.WithStatus(time.Second)), shareq.NewMux()
	task.Handle(mux, succeed)
	r.work(mux)
	r.enqueue(task.Spec("", shareq.ID("brief")))
	r.bury(1, "mail", "no luck")
	browser := browsertest.Start(t)
	r.open(browser, "jobs", "state", "dead")
	browser.Follow("#list .purge")
	browser.AwaitText("h2", "This question has expired")
	r.open(browser, "job", "id", "brief")
	browser.AwaitText("main", "Its status expired")
	if r.stats().DeadLetters != 1 {
		t.Error("the letter is gone")
	}
}

func TestAPageBlamesKafkaWhenThatIsDown(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, kafkatest.StartFakeToClose(t))
	browser := browsertest.Start(t)
	browser.ExpectRefusals()
	r.open(browser, "job", "id", "any")
	r.kafka.Fake.Close()
	browser.AwaitText("#stale", "Kafka")
	browser.AwaitText(".queue", "Kafka")
	wantNot(t, browser, "#stale", "does not answer")
}
