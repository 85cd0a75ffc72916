package web

import (
	"bytes"
	"context"
	"errors"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/browsertest"
	"github.com/shareq-go/shareq/step"
)

// fill gives the queue a job in every state. Each field has what name or data makes of the
// field's own name; name is for those that the library checks.
func (r *rig) fill(name, data func(field string) string) {
	r.t.Helper()
	tracked, mux := shareq.WithStatus(time.Hour), shareq.NewMux()
	options := func(id string, more ...shareq.EnqueueOption) []shareq.EnqueueOption {
		return append(more, shareq.ID(name(id)), shareq.Key(data("key")), shareq.Header(name("header-name"), data("header-value")))
	}
	args := []byte(data("args"))
	slow := shareq.NewTask[[]byte](name("slow"), tracked, shareq.WithConcurrency(name("rule"), func([]byte) string { return data("gate-key") }, 1))
	slow.Handle(mux, func(ctx context.Context, _ shareq.Job[[]byte]) error {
		<-ctx.Done()
		return ctx.Err()
	})
	failing := shareq.NewTask[[]byte](name("failing"), tracked, shareq.WithRetry(shareq.RetryPolicy{Backoff: shareq.Exponential(time.Hour, time.Hour)}))
	failing.Handle(mux, func(context.Context, shareq.Job[[]byte]) error { return errors.New(name("error")) })
	fine := shareq.NewTask[[]byte](name("fine"), tracked)
	fine.Handle(mux, func(_ context.Context, job shareq.Job[[]byte]) error { return job.SetResult(data("result")) })
	must(r.t, fine.Schedule(mux, name("schedule"), shareq.Every(365*24*time.Hour), args))
	flow := shareq.NewTask[[]byte](name("flow"), shareq.WithSteps(time.Hour))
	flow.Handle(mux, func(ctx context.Context, _ shareq.Job[[]byte]) error {
		_, _ = step.Do(ctx, name("step"), func(context.Context) (string, error) { return data("step-result"), nil })
		_, _ = step.Call[string](ctx, "call", fine.Spec(args, shareq.ID(name("child"))))
		_, err := step.NewSignal[string](name("signal")).Wait(ctx, "wait", time.Hour)
		return err
	})
	r.work(mux)
	r.enqueue(flow.Spec(args, options("stepping")...))
	r.await(r.link("job", "id", name("stepping")), "It waits for the signal")

	r.enqueue(slow.Spec(args, options("running")...), failing.Spec(args, options("retrying")...), fine.Spec(args, options("finished")...),
		fine.Spec(args, options("scheduled", shareq.After(time.Hour))...).Then(fine.Spec([]byte(data("later-link")))))
	r.awaitState(name("running"), inspect.JobRunning)
	_, err := r.producer.SendBatch(r.t.Context(), name("batch"), slices.Values([]shareq.Spec{slow.Spec(args, options("waiting")...)}), fine.Spec(args))
	must(r.t, err)
	letter := r.letter(data("dead"), data("dead-kind"), name("dead-error"), kgo.RecordHeader{Key: name("dead-header"), Value: []byte(data("header-value"))})
	letter.Key, letter.Value = []byte(data("key")), args
	r.kafka.Produce(letter)
	for id, state := range map[string]inspect.JobState{"retrying": inspect.JobRetrying, "finished": inspect.JobSucceeded, "waiting": inspect.JobWaiting} {
		r.awaitState(name(id), state)
	}
	for _, route := range []string{r.link("jobs", "state", "scheduled"), r.link("jobs", "state", "retrying"), r.link("jobs", "state", "waiting"), r.link("schedules"), r.link("batches")} {
		r.await(route, "<tbody>")
	}
	must(r.t, r.inspector.Pause(r.t.Context(), inspect.Match{Kind: name("paused")}))
	r.await(r.link("jobs"), "Paused: ")
}

var hrefs = regexp.MustCompile(`<a [^>]*href="(\./[^"]*)"`)

// crawl returns every page that links lead to from some addresses.
func (r *rig) crawl(addresses ...string) map[string]response {
	r.t.Helper()
	pages := map[string]response{}
	for ; len(addresses) > 0; addresses = addresses[1:] {
		if _, seen := pages[addresses[0]]; seen {
			continue
		}
		p := r.get(addresses[0])
		if pages[addresses[0]] = p; p.status != http.StatusOK || !strings.HasSuffix(strings.TrimSpace(p.body), "</html>") {
			r.t.Errorf("%s has status %d:\n%s", addresses[0], p.status, p.body)
		}
		for _, match := range hrefs.FindAllStringSubmatch(p.body, -1) {
			addresses = append(addresses, html.UnescapeString(match[1]))
		}
	}
	return pages
}

const markup, codes = `"'><img id=in src=x>&lt;`, "\x1b[2J\u202e\x00\xff"

func TestUsersTextStaysText(t *testing.T) {
	r := newRig(t, func(c *Config) {
		c.Authorize = func(*http.Request) (User, error) { return User{"user" + markup + codes, true}, nil }
	})
	name := func(field string) string { return field + markup + "\u202e" }
	data := func(field string) string { return field + markup + codes }
	r.fill(name, data)
	pages := r.crawl("./", link("find", "id", data("dead")), r.link("job", "id", data("nowhere")), r.link("new", "kind", data("typed")),
		r.link("jobs", "state", "dead", "id", data("term"), "kind", data("term"), "header", data("term")+"="+data("term"), "error", data("term")),
		r.post(r.link("prepare", "action", "replay", "state", "dead", "kind", data("dead-kind"))))
	pages["a missing queue"] = r.get(link("jobs", "queue", data("queue")))
	pages["a form with a mistake"] = r.send(http.MethodPost, r.link("enqueue"), url.Values{"kind": {"k"}, "args": {"</textarea>" + data("form")}}.Encode())

	var all strings.Builder
	for address, p := range pages {
		obeyed := func(c rune) bool { return !unicode.IsGraphic(c) && c != '\n' }
		if strings.Contains(p.body, "<img id=in") || !utf8.ValidString(p.body) || strings.ContainsFunc(p.body, obeyed) {
			t.Errorf("%s has markup, a control code or a broken byte:\n%q", address, p.body)
		}
		all.WriteString(html.UnescapeString(p.body))
	}
	for _, field := range strings.Fields("user key header-name header-value args slow rule gate-key error schedule running retrying finished scheduled " +
		"waiting batch dead dead-kind dead-error dead-header nowhere typed term form step child signal stepping") {
		if !strings.Contains(all.String(), field+markup) {
			t.Errorf("no page shows the field %q as it is", field)
		}
	}
	for _, text := range []string{`\x1b[2J\u202e`, `\xff`, `result\"'`, `paused\"'`} {
		if !strings.Contains(all.String(), text) {
			t.Errorf("no page shows %s", text)
		}
	}

	browser := browsertest.Start(t)
	browser.Open(r.url(r.link("jobs", "state", "dead")))
	browser.Follow("td.job a")
	browser.AwaitText("#args", "args"+markup+`\x1b[2J`)
	browser.Follow("#purge")
	browser.AwaitText("h2", "Purge 1 job?")
	browser.Follow("#confirm")
	browser.AwaitText("h2", "Done: 1 job purged")
	if log := r.log.String(); r.stats().DeadLetters != 0 || !utf8.ValidString(log) || strings.ContainsAny(log, "\x1b\x00\u202e") {
		t.Errorf("the letter is left, or the log is not plain text: %q", log)
	}
}

func TestRedactionReachesEveryPageAndNoJob(t *testing.T) {
	hide := func(value []byte) { // in place, which a hook may do
		copy(value, bytes.ReplaceAll(value, []byte("SECRET"), []byte("hidden")))
	}
	r := newRig(t, func(c *Config) {
		c.Redact = func(_ User, p *Payload) {
			hide(p.Key)
			hide(p.Args)
			hide(p.Result)
			for _, header := range p.Headers {
				hide(header.Value)
			}
		}
	})
	r.fill(func(field string) string { return field }, func(field string) string {
		if strings.HasPrefix(field, "dead") {
			return field
		}
		return field + "-SECRET"
	})
	var all strings.Builder
	for address, p := range r.crawl("./") {
		if all.WriteString(p.body); strings.Contains(p.body, "SECRET") || p.shows("shareq-then") { // which has a later link in base64
			t.Errorf("%s shows a secret:\n%s", address, p.body)
		}
	}
	for _, field := range []string{"args", ">key", "gate-key", "header-value", "result", "step-result"} {
		if !strings.Contains(all.String(), field+"-hidden") {
			t.Errorf("no page shows the field %q", field)
		}
	}

	must(t, r.inspector.Pause(t.Context(), inspect.Match{All: true}))
	r.post(r.link("pause", "header", "tenant=SECRET"))
	if p := r.await(r.link("jobs"), "tenant=hidden"); strings.Contains(p.body, "SECRET") {
		t.Errorf("a pause shows a secret:\n%s", p.body)
	}
	r.post(r.link("resume", "pause", pauseID(inspect.Match{Header: map[string]string{"tenant": "SECRET"}})))
	r.post(r.link("enqueue", "kind", "fine", "args", `"SECRET"`, "headers", "token=SECRET", "key", "SECRET"))
	r.await(r.carryOut("Replay 1 job?", "action", "replay", "state", "dead", "header", "dead-header=header-value-SECRET"), "Done: 1 job replayed")
	if _, message, err := r.inspector.JobWithMessage(t.Context(), "dead"); err != nil || string(message.Value) != "args-SECRET" {
		t.Errorf("the replayed job is %+v: %v", message, err)
	}
	if p := r.await(r.link("jobs", "state", "paused"), "args-hidden"); strings.Contains(p.body+r.log.String(), "SECRET") {
		t.Errorf("the queued jobs or the log have a secret:\n%s\n%s", p.body, r.log.String())
	}
}
