package web

import (
	"net/http"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
)

func TestACancellationKeepsToItsSearchAndSaysWhatItLeaves(t *testing.T) {
	r := newRig(t)
	task, later := shareq.NewTask[string]("invoice"), shareq.After(time.Hour)
	r.enqueue(task.Spec("", shareq.ID("first"), shareq.Tenant("acme"), later), task.Spec("", shareq.ID("first"), shareq.Tenant("globex"), later),
		task.Spec("", shareq.ID("due"), shareq.Tenant("acme")))
	if p := r.await(r.carryOut("It leaves at least 1 unfinished job", "action", "cancel", "state", "scheduled", "tenant", "acme"), "Done:"); p.shows("now scheduled") {
		t.Errorf("the outcome is that of the other tenant's job:\n%s", p.body)
	}
	left, _, err := r.inspector.Jobs(t.Context(), inspect.Filter{States: []inspect.JobState{inspect.JobScheduled}}, inspect.Page{})
	if err != nil || len(left) != 1 || left[0].Tenant != "globex" {
		t.Errorf("the scheduled jobs are %+v: %v", left, err)
	}
}

func TestOnlyWhoBeganAnActionSeesItsPrivateTerms(t *testing.T) {
	r := newRig(t)
	r.enqueue(shareq.NewTask[string]("mail").Spec("", shareq.Header("to", "SECRET")))
	page := r.post(r.link("prepare", "action", "cancel", "header", "to=SECRET"))
	r.await(page, "to=SECRET")
	if p := r.send(http.MethodGet, page, "", "Role", "reader"); p.shows("SECRET") || !p.shows("to=…") {
		t.Errorf("a reader sees:\n%s", p.body)
	}
}

func TestAHookThatGoesByKindHidesAGatesKey(t *testing.T) {
	r := newRig(t, func(c *Config) {
		c.Redact = func(_ User, p *Payload) {
			if p.Kind == "card" {
				p.Key, p.Args = nil, nil
			}
		}
	})
	mux := shareq.NewMux()
	for kind, key := range map[string]string{"card": "SECRET", "mail": "harmless"} {
		task := shareq.NewTask[string](kind, shareq.WithConcurrency(kind, func(string) string { return key }, 1))
		task.Handle(mux, runUntilStopped)
		r.enqueue(task.Spec("", shareq.ID(kind+"-1"), shareq.Key("k")), task.Spec("", shareq.ID(kind+"-2"), shareq.Key("k")))
	}
	r.work(mux)
	waiting := r.link("jobs", "state", "waiting")
	r.await(waiting, "concurrency card")
	for _, page := range []string{waiting, r.link("gates")} {
		if p := r.await(page, "harmless"); p.shows("SECRET") {
			t.Errorf("%s shows:\n%s", page, p.body)
		}
	}
	for _, id := range []string{"card-1", "card-2"} {
		if p := r.get(r.link("job", "id", id)); p.shows("SECRET") {
			t.Errorf("the page of %s shows:\n%s", id, p.body)
		}
	}
}
