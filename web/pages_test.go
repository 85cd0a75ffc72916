package web

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

func TestOneQueuesTroubleLeavesTheOthers(t *testing.T) {
	missing := kafkatest.Name()
	r := newRig(t, func(c *Config) { c.Queues = append(c.Queues, inspect.Config{Queue: missing}) })
	r.bury(1, "mail", "no luck")
	r.await("./", "Jobs have died")
	if p := r.await("./", "Cannot be read"); !p.shows("Jobs have died") || !p.shows(`opic "`+missing+`"`) {
		t.Errorf("the overview is:\n%s", p.body)
	}
	if p := r.get("./find?id=+mail-0+"); !p.shows("mail in "+r.name) || !p.shows("Look in "+missing) {
		t.Errorf("the search shows:\n%s", p.body)
	}
}

func TestQueuesComeAndGoWithTheirTopics(t *testing.T) {
	r := newRig(t, func(c *Config) { c.Queues = nil })
	if r.kafka.Fake == nil {
		t.Skip("other tests' queues would fill the list; inspect tests the search on Kafka")
	}
	r.await("./", r.name)
	r.setUp(inspect.Config{Queue: r.name, Group: "audit"})
	r.kafka.DeleteTopic(r.name + ".timers")
	r.await("./", "group audit")
	r.await(r.link("jobs"), "There is no queue")
	r.crawl("./")
}

func TestAnUnreachableClusterIsNamed(t *testing.T) {
	t.Parallel()
	address := kafkatest.HangingUp(t)
	handler, err := New(Config{Brokers: []string{address}, Authorize: byRole})
	must(t, err)
	page := httptest.NewRecorder()
	handler.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/", nil))
	if body := page.Body.String(); !strings.Contains(body, "Cannot reach Kafka at ["+address) || strings.Contains(body, "No queues yet") {
		t.Errorf("the overview is:\n%s", body)
	}
	handler.Close()
	page = httptest.NewRecorder()
	if handler.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/", nil)); page.Code != http.StatusServiceUnavailable {
		t.Errorf("after Close, the status is %d", page.Code)
	}
}

func TestALongSearchShowsProgressAndStopsWhenThePageIsLeft(t *testing.T) {
	t.Parallel()
	stopped := make(chan error)
	endless := page("jobs", "Jobs", func(ctx context.Context, r *request) (jobList, error) {
		r.progress(1200, 1_000_000)
		<-ctx.Done()
		stopped <- ctx.Err()
		return jobList{}, ctx.Err()
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		endless.serve(&request{handler: new(Handler), http: req, w: w})
	}))
	defer server.Close()
	resp, err := server.Client().Get(server.URL)
	must(t, err)
	for lines := bufio.NewScanner(resp.Body); !strings.Contains(lines.Text(), "1,200 of 1,000,000 records read"); {
		if !lines.Scan() {
			t.Fatal("the page ended with no word of progress")
		}
	}
	resp.Body.Close()
	if err := kafkatest.Receive(t, "the search to stop", stopped); !errors.Is(err, context.Canceled) {
		t.Errorf("the search ended with %v", err)
	}
}

func TestAQueueWithoutTimersHasThePagesThatItCan(t *testing.T) {
	r := newRig(t, func(c *Config) { c.Queues[0].DisableTimers = true })
	r.bury(1, "mail", "no luck")
	r.await(r.carryOut("Every group that reads", "action", "replay", "state", "dead", "all", "jobs"), "Done: 1 job replayed")
	r.await(r.link("jobs"), "mail-0")
	for address, p := range r.crawl("./") {
		if p.shows(`class="banner bad problem"`) || p.shows("Cancel") || p.shows("Pause") {
			t.Errorf("%s offers what cannot work:\n%s", address, p.body)
		}
	}
}

func TestAnOrderedQueuesWaitersAreListedAndCancelled(t *testing.T) {
	r := newRig(t, func(c *Config) { c.Queues[0].Ordered = true })
	task, mux := shareq.NewTask[string]("step", shareq.WithStatus(time.Hour)), shareq.NewMux()
	task.Handle(mux, runUntilStopped)
	r.work(mux, func(c *worker.Config) {
		c.Queue, c.DeadLetterTopic, c.Queues = "", "", []worker.Queue{{Name: r.name, Ordered: true}}
	})
	for _, id := range []string{"first", "second", "third"} {
		r.enqueue(task.Spec(id, shareq.ID(id), shareq.Key("account"), shareq.Header("step", id)))
	}
	kafkatest.Eventually(t, "two jobs wait", func() bool {
		return r.stats().WaitingAtGates == 2 && r.get(r.link("jobs", "state", "waiting")).shows("third")
	})
	if p := r.get(r.link("jobs", "state", "waiting", "header", "step:third")); !p.shows(">ordered, key account<") || p.shows("second") {
		t.Errorf("the search shows:\n%s", p.body)
	}
	r.await(r.link("job", "id", "third"), `<pre id="args">"third"`)
	r.await(r.carryOut("Cancel 1 job?", "action", "cancel", "state", "waiting", "header", "step=second"), "Done: 1 job cancelled")
	r.await(r.carryOut("Cancel 1 job?", "action", "cancel", "state", "all", "id", "first"), "Done: 1 job cancelled")
	r.awaitState("third", inspect.JobRunning)
	r.await(r.link("jobs", "state", "finished"), "second")
	r.await("./", "Work is flowing")
	r.crawl("./")
}

func TestAJobWithoutAStatusShowsItsPayloadWhereverItIs(t *testing.T) {
	r := newRig(t)
	task, mux := shareq.NewTask[string]("plain"), shareq.NewMux()
	task.Handle(mux, func(context.Context, shareq.Job[string]) error { return shareq.RetryAfter(io.EOF, time.Hour) })
	r.enqueue(task.Spec("one", shareq.ID("a/b?c#d")).Then(task.Spec("two", shareq.ID("link"))))
	r.await(r.link("job", "id", "a/b?c#d"), `"one"`)
	r.work(mux)
	if p := r.await(r.link("job", "id", "a/b?c#d"), "1 attempt failed"); !p.shows(`"one"`) || p.shows("two") {
		t.Errorf("the page is:\n%s", p.body)
	}
	kafkatest.Eventually(t, "the job is a timer", func() bool { s := r.stats(); return s.WaitingTimers == 1 && s.Backlog == 0 })
	r.await(r.link("job", "id", "link"), `"two"`)
}

func TestBadInputIsNamedAndChangesNothing(t *testing.T) {
	r := newRig(t)
	r.bury(1, "mail", "no luck")
	long := strings.Repeat("x", maxTermBytes+1)
	for address, want := range map[string]string{
		"./nothing":                                                 "no such page",
		r.link("job"):                                               "id has 1 to",
		link("find", "id", long):                                    "id has 1 to",
		r.link("jobs", "error", long):                               "search term may have",
		r.link("jobs", "state", "odd"):                              "no jobs in such a state",
		r.link("jobs", "after", "x"):                                "not the cursor",
		r.link("jobs", "header", "=x"):                              "name=value",
		r.link("jobs") + "&id=%zz":                                  "cannot be read",
		r.link("batches", "id", "no"):                               "No such batch",
		"./operation?operation=old":                                 "does not know that action",
		r.link("jobs", "state", " Finished ", "header", "a=b"):      "cannot be searched by header",
		r.link("jobs", "after", strings.Repeat("x", maxQueryBytes)): "too long",
	} {
		if p := r.get(address); !p.shows(want) {
			t.Errorf("%.100s does not say %q:\n%s", address, want, p.body)
		}
	}
	for address, want := range map[string]string{
		r.link("prepare", "action", "purge"): "no such action",
		r.link("pause", "error", "timeout"):  "by their error",
	} {
		if p := r.send(http.MethodPost, address, ""); !p.shows(want) || p.status < 400 {
			t.Errorf("%s has status %d, or does not say %q:\n%s", address, p.status, want, p.body)
		}
	}
	for _, mistake := range [][3]string{
		{"kind", " ", "kind must have"}, {"args", "{“a”:1}", "curly quotes"}, {"args", "{} {}", "not one JSON value"}, {"args", "\"\xff\"", "not UTF-8"},
		{"headers", "a=1\r\ntenant", "name=value"}, {"headers", "shareq-id=1", "reserved"}, {"delay", "5", "with a unit"}, {"id", long, "id"},
	} {
		form := url.Values{"kind": {"mail"}, "key": {"ke\u200dpt"}}
		form.Set(mistake[0], mistake[1])
		if p := r.send(http.MethodPost, r.link("enqueue"), form.Encode()); p.status != http.StatusBadRequest || !p.shows(mistake[2]) || !p.shows("value=\"ke\u200dpt\"") {
			t.Errorf("%.80q has status %d, or loses the form:\n%s", mistake, p.status, p.body)
		}
	}
	if p := r.send(http.MethodPost, r.link("enqueue", "kind", "mail"), "args="+strings.Repeat("1", maxBodyBytes)); !p.shows("up to 1 MiB") {
		t.Errorf("a large form gets:\n%.2000s", p.body)
	}
	if stats := r.stats(); stats.DeadLetters != 1 || stats.Backlog != 0 || stats.Pauses != 0 {
		t.Errorf("the stats are %+v", stats)
	}

	form := url.Values{"kind": {" mail\t"}, "args": {"\r\n{\r\n  \"n\": 9007199254740993\r\n}\r\n"}, "headers": {"\r\n a = 1 \r\n\r\nurl: http://x/?y=z\r\nb:2"}, "delay": {" 1D 2h "}, "id": {" typed "}}
	r.send(http.MethodPost, r.link("enqueue"), form.Encode())
	job, m, err := r.inspector.JobWithMessage(t.Context(), "typed")
	must(t, err)
	if m.Kind != "mail" || string(m.Value) != `{"n":9007199254740993}` || m.Header("a")+m.Header("b")+m.Header("url") != "12http://x/?y=z" || time.Until(job.Due).Round(time.Hour) != 26*time.Hour {
		t.Errorf("the job is %+v, due %v", m, job.Due)
	}
}

func TestABlankSearchTermWidensNoAction(t *testing.T) {
	r := newRig(t)
	r.bury(2, "mail", "no luck")
	for _, action := range []string{
		r.link("prepare", "action", "purge", "state", "dead"), r.link("prepare", "action", "cancel"),
		r.link("prepare", "action", "run-now", "state", "retrying"), r.link("pause"),
	} {
		for _, blank := range []string{"", "&id=", "&id=+", "&kind=%09&error=+", "&batch=+"} {
			if p := r.send(http.MethodPost, action+blank, ""); p.status != http.StatusBadRequest || !p.shows("names no jobs") {
				t.Errorf("%s has status %d", action+blank, p.status)
			}
		}
	}
	if stats := r.stats(); stats.Paused || stats.DeadLetters != 2 {
		t.Errorf("the stats are %+v", stats)
	}
	r.await(r.link("jobs", "state", "dead", "id", " "), "Purge all…")
	r.await(r.carryOut("Purge 2 jobs?", "action", "purge", "state", "dead", "all", "jobs"), "Done: 2 jobs purged")
}

func TestACancellationCountsEveryJobWithTheID(t *testing.T) {
	r := newRig(t)
	job := shareq.NewTask[string]("mail").Spec("", shareq.ID("order-7"))
	r.enqueue(job, job, job.Then(shareq.NewTask[string]("next").Spec("", shareq.ID("link"))))
	r.await(r.carryOut("Cancel 1 job?", "action", "cancel", "state", "all", "id", "link"), "Done: 1 job cancelled")
	r.await(r.carryOut("Cancel 3 jobs?", "action", "cancel", "id", "order-7"), "Done: 3 jobs cancelled")
	r.await(r.post(r.link("prepare", "action", "cancel", "id", "order-7")), "No job matches any longer")
}

func TestUnansweredPreviewsDoNotPileUp(t *testing.T) {
	r := newRig(t)
	r.bury(1, "mail", "no luck")
	var pages []string
	for range maxOpenOperations + 1 {
		pages = append(pages, r.post(r.link("prepare", "action", "replay", "state", "dead", "all", "jobs")))
		r.await(pages[len(pages)-1], "Replay 1 job?")
	}
	r.await(pages[0], "This question has expired")
	for _, page := range pages[:3] { // two people confirm the same job
		r.post(strings.Replace(page, "./operation", "./confirm", 1))
		r.await(page, "Back to the jobs")
	}
	if copies := r.kafka.Records(r.name + ".retry"); len(copies) != 1 {
		t.Errorf("the job was replayed %d times", len(copies))
	}
}

func TestItWorksBehindStripPrefix(t *testing.T) {
	r := newRig(t)
	client := http.Client{Transport: r.server.Client().Transport}
	for path, want := range map[string]string{"/stripped": "/stripped/", "/stripped/style.css": "/stripped/style.css", "/admin/jobs": prefix} {
		resp, err := client.Get(r.server.URL + path)
		must(t, err)
		resp.Body.Close()
		if resp.StatusCode != http.StatusOK || resp.Request.URL.Path != want {
			t.Errorf("%s leads to %s, with status %d", path, resp.Request.URL, resp.StatusCode)
		}
	}
}
