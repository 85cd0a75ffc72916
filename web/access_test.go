package web

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

// fixableFinding breaks a setting, and returns the key of the doctor's finding about it.
func (r *rig) fixableFinding() (key string) {
	r.t.Helper()
	r.kafka.SetGroup(r.name, "share.isolation.level=read_uncommitted")
	kafkatest.Eventually(r.t, "the doctor has a fix", func() bool { key = r.isolationFinding(); return key != "" })
	return key
}

func (r *rig) isolationFinding() (key string) {
	findings, err := r.inspector.Diagnose(r.t.Context())
	must(r.t, err)
	for _, f := range findings {
		if strings.Contains(f.Detail, "share.isolation.level") && f.Subject == "group "+r.name {
			key = finding{f}.Key()
		}
	}
	return key
}

func TestNoRouteChangesAnythingForThoseWhoMayNot(t *testing.T) {
	r := newRig(t)
	task, mux := shareq.NewTask[string]("mail", shareq.WithConcurrency[string]("api", nil, 1)), shareq.NewMux()
	task.Handle(mux, succeed)
	must(t, task.Schedule(mux, "yearly", shareq.Every(365*24*time.Hour), ""))
	fixKey := r.fixableFinding()
	r.work(mux)
	r.await(r.link("schedules"), "Run now")
	r.bury(2, "mail", "no luck")
	must(t, r.inspector.SetLimit(t.Context(), "api", "", 2))
	must(t, r.inspector.PutSchedule(t.Context(), "stored", shareq.Every(365*24*time.Hour), task.Spec("")))
	must(t, r.inspector.Pause(t.Context(), inspect.Match{Kind: "other"}))
	asking := func(id string) string {
		page := r.post(r.link("prepare", "action", "purge", "state", "dead", "id", id))
		r.await(page, "Purge 1 job?")
		return strings.TrimPrefix(page, "./operation")
	}
	toConfirm, toStop := asking("mail-0"), asking("mail-1")

	// Each would work for one who may.
	addresses := map[string]string{
		"": "./", "find": "./find?id=mail-0", "operation": "./operation" + toConfirm, "jobs": r.link("jobs", "state", "dead"), "job": r.link("job", "id", "mail-0"),
		"enqueue": r.link("enqueue", "kind", "mail"), "pause": r.link("pause", "all", "jobs"), "resume": r.link("resume", "pause", pauseID(inspect.Match{Kind: "other"})),
		"run-schedule": r.link("run-schedule", "name", "yearly"), "fix": r.link("fix", "finding", fixKey),
		"prepare": r.link("prepare", "action", "replay", "state", "dead", "all", "jobs"), "confirm": "./confirm" + toConfirm, "stop": "./stop" + toStop,
		"new-signal": r.link("new-signal", "id", "order"), "signal": r.link("signal", "id", "order", "name", "shipped"),
		"set-weight": r.link("set-weight", "weight", "2"), "set-limit": r.link("set-limit", "rule", "api", "limit", "3"),
		"clear-limit": r.link("clear-limit", "id", limitID(inspect.Limit{Rule: "api"})), "edit-schedule": r.link("edit-schedule", "name", "stored"),
		"put-schedule": r.link("put-schedule", "name", "new", "when", "@yearly", "kind", "mail"), "delete-schedule": r.link("delete-schedule", "name", "stored"),
	}
	names := slices.Sorted(maps.Keys(routes))
	for _, name := range names {
		if addresses[name] == "" {
			addresses[name] = r.link(name)
		}
		want := func(status int, method string, headers ...string) response {
			t.Helper()
			p := r.send(method, addresses[name], "", headers...)
			if p.status != status || p.header.Get("Content-Security-Policy") != contentSecurityPolicy {
				t.Errorf("%s %s with %q: status %d, not %d, and policy %q", method, addresses[name], headers, p.status, status, p.header.Get("Content-Security-Policy"))
			}
			return p
		}
		if p := want(http.StatusForbidden, routes[name].method, "Role", "stranger"); p.shows(r.name) || p.shows("no session") {
			t.Errorf("%q tells a stranger too much: %s", name, p.body)
		}
		want(http.StatusMethodNotAllowed, http.MethodPut)
		if routes[name].method == http.MethodGet {
			want(http.StatusMethodNotAllowed, http.MethodPost)
			want(http.StatusOK, http.MethodGet, "Sec-Fetch-Site", "cross-site") // a shared link
			if p := want(http.StatusOK, http.MethodGet, "Role", "reader"); strings.Contains(strings.ReplaceAll(p.body, `<button id="search"`, ""), "<button") {
				t.Errorf("%q has a button for one who can only look:\n%s", name, p.body)
			}
			continue
		}
		want(http.StatusMethodNotAllowed, http.MethodGet)
		want(http.StatusMethodNotAllowed, http.MethodHead)
		for _, header := range [][]string{{"Role", "reader"}, {"Role", "nameless"}, {"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "https://other.example"}, {"Origin", "null"}} {
			want(http.StatusForbidden, http.MethodPost, header...)
		}
	}
	if stats := r.stats(); stats.DeadLetters != 2 || stats.Pauses != 1 || stats.Paused || len(r.kafka.Records(r.name))+len(r.kafka.Records(r.name+".retry")) > 0 || r.log.String() != "" {
		t.Errorf("something has changed: %+v\n%s", stats, r.log.String())
	}
	r.await("./operation"+toStop, "Purge 1 job?")

	for _, name := range names {
		if routes[name].method == http.MethodPost {
			r.post(addresses[name])
		}
	}
	r.await("./operation"+toConfirm, "Done: 1 job purged")
	for _, action := range []string{
		"enqueue", "signal", "pause", "resume", "run-schedule", "fix", "purge", "set-weight", "set-limit", "clear-limit", "put-schedule", "delete-schedule",
	} {
		if !strings.Contains(r.log.String(), "user=ada action="+action+" queue="+r.name) {
			t.Errorf("the log does not say who made the change %q:\n%s", action, r.log.String())
		}
	}
}

func TestNewRefusesAConfigThatIsOpenOrUnclear(t *testing.T) {
	brokers := []string{"127.0.0.1:1"}
	for want, cfg := range map[string]Config{
		"Authorize is nil": {Brokers: brokers},
		"no brokers":       {Authorize: byRole},
		"twice":            {Brokers: brokers, Authorize: byRole, Queues: []inspect.Config{{Queue: "a"}, {Queue: " a", Group: "a"}}},
		"of its own":       {Brokers: brokers, Authorize: byRole, Queues: []inspect.Config{{Queue: "a", KafkaOptions: []kgo.Opt{}}}},
		"queue:":           {Brokers: brokers, Authorize: byRole, Queues: []inspect.Config{{Queue: "a"}, {Queue: "a b"}}},
	} {
		if _, err := New(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, and should say %q", err, want)
		}
	}
}
