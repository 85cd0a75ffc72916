package web

import (
	"net/http"
	"testing"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/worker"
)

func TestTheTenantsPageShowsWhoHoldsAndWaitsAndChangesLimitsWithoutShowingAHiddenKey(t *testing.T) {
	r := newRig(t, func(cfg *Config) { cfg.Redact = func(_ User, p *Payload) { p.Key, p.Args = nil, nil } })
	task, mux := shareq.NewTask[string]("mail", shareq.WithConcurrency("api", func(key string) string { return key }, 1)), shareq.NewMux()
	task.Handle(mux, runUntilStopped)
	for range 40 {
		r.enqueue(task.Spec("secret", shareq.Tenant("<b>acme")))
	}
	r.work(mux, func(cfg *worker.Config) {
		cfg.Queue, cfg.Queues, cfg.Concurrency = "", []worker.Queue{{Name: r.name, Fair: true}}, 2
	})
	r.await(r.link("tenants"), "<b>acme")
	if p := r.send(http.MethodPost, r.link("set-limit", "rule", "apj", "key", "secret", "limit", "40"), ""); p.status != http.StatusBadRequest || !p.shows(`["api"]`) {
		t.Errorf("a mistyped rule gave status %d:\n%s", p.status, p.body)
	}
	r.post(r.link("set-limit", "rule", "api", "key", " secret ", "limit", "40"))
	r.post(r.link("set-weight", "tenant", "<b>acme", "weight", "3"))
	r.await(r.link("jobs", "state", "queued"), "its tenant's turn")
	id := limitID(inspect.Limit{Rule: "api", Key: "secret"})
	for _, p := range []response{r.await(r.link("tenants"), "Set by ada"), r.await(r.link("edit-limit", "id", id), `value="40"`)} {
		if p.shows("secret") {
			t.Errorf("the page shows the key:\n%s", p.body)
		}
	}
	r.post(r.link("set-limit", "id", id, "rule", "api", "limit", "1,000"))
	if limits, err := r.inspector.Limits(t.Context()); err != nil || len(limits) != 1 || limits[0].Key != "secret" || limits[0].Limit != 1000 {
		t.Errorf("the limits are %+v: %v", limits, err)
	}
	r.await(r.post(r.link("clear-limit", "id", id)), "None. Every key has")
}

func TestEditingASchedulesTimesKeepsAJobThatTheUserMayNotSee(t *testing.T) {
	r := newRig(t, func(cfg *Config) { cfg.Redact = func(_ User, p *Payload) { p.Args = nil } })
	create := r.link("put-schedule", "name", "report", "when", "1h", "kind", "mail", "args", `"secret"`, "tenant", "acme", "priority", "2")
	r.post(create)
	for address, want := range map[string]string{
		create: "There is a schedule of that name",
		r.link("put-schedule", "name", "report", "exists", "yes", "when", "at nine"):       "Cron expression",
		r.link("put-schedule", "name", "other", "when", "1h", "kind", "mail", "args", "{"): "Line 1",
	} {
		if p := r.send(http.MethodPost, address, ""); p.status != http.StatusBadRequest || !p.shows(want) {
			t.Errorf("%s gave status %d:\n%s", address, p.status, p.body)
		}
	}
	if p := r.await(r.post(r.link("put-schedule", "name", "report", "exists", "yes", "when", "0 9 * * *", "zone", "Asia/Tokyo")), "Asia/Tokyo"); p.shows("secret") {
		t.Errorf("the page shows the arguments:\n%s", p.body)
	}
	if s, err := r.inspector.Schedule(t.Context(), "report"); err != nil || string(s.Value) != `"secret"` || s.Tenant != "acme" || s.Priority != 2 {
		t.Errorf("the schedule is %+v: %v", s, err)
	}
	r.await(r.link("schedules", "search", "acme"), "Put by ada")
	r.await(r.link("schedules", "search", "another"), "No schedule matches")
	r.await(r.post(r.link("delete-schedule", "name", "report")), "No schedules")
}
