package web

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/browsertest"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

// These tests use the pages as an operator would, and check that each says what has happened.

func newBrowserRig(t *testing.T) (*rig, *browsertest.Browser) {
	t.Helper()
	return newRig(t), browsertest.Start(t)
}

func (r *rig) open(browser *browsertest.Browser, route string, pairs ...string) {
	r.t.Helper()
	browser.Open(r.url(r.link(route, pairs...)))
}

func wantNot(t *testing.T, browser *browsertest.Browser, selector, text string) {
	t.Helper()
	if shown := browser.Text(selector); strings.Contains(shown, text) {
		t.Errorf("%s shows %q:\n%s", selector, text, shown)
	}
}

func (r *rig) awaitRunning(jobs int) {
	r.t.Helper()
	kafkatest.Eventually(r.t, "the jobs run", func() bool {
		running, _, err := r.inspector.Jobs(r.t.Context(), inspect.Filter{States: []inspect.JobState{inspect.JobRunning}}, inspect.Page{})
		return err == nil && len(running) == jobs
	})
}

func TestACancellationSaysWhatBecameOfEachJob(t *testing.T) {
	r, browser := newBrowserRig(t)
	task, mux := shareq.NewTask[string]("step"), shareq.NewMux()
	early, late := make(chan struct{}), make(chan struct{})
	task.Handle(mux, func(ctx context.Context, job shareq.Job[string]) error {
		if job.Args == "obeys" {
			return runUntilStopped(ctx, job)
		}
		select {
		case <-map[string]chan struct{}{"early": early, "late": late}[job.Args]:
		case <-t.Context().Done():
		}
		return nil
	})
	r.work(mux)
	members := []shareq.Spec{task.Spec("early"), task.Spec("early"), task.Spec("early"), task.Spec("obeys"), task.Spec("obeys"), task.Spec("late")}
	_, err := r.producer.SendBatch(t.Context(), "b", slices.Values(members), task.Spec("early"))
	must(t, err)
	r.awaitRunning(6)
	r.open(browser, "batches")
	browser.Follow(".cancel")
	browser.AwaitText("h2", "Cancel 6 jobs?")
	close(early)
	kafkatest.Eventually(t, "three have succeeded", func() bool {
		batch, _ := r.inspector.Batch(t.Context(), "b")
		return batch.Succeeded == 3
	})
	browser.Follow("#confirm")
	browser.AwaitText("h2", "2 jobs cancelled")
	browser.AwaitText(".outcomes", "being cancelled")
	wantNot(t, browser, "h2", "Done")
	r.open(browser, "job", "id", "b/5")
	browser.AwaitText("#state", "being cancelled")
	browser.Back()
	close(late)
	for _, text := range []string{"Done: ", "3 jobs ended first", "2 jobs cancelled", "1 job succeeded first"} {
		browser.AwaitText("h2", text)
	}
	if batch, err := r.inspector.Batch(t.Context(), "b"); err != nil || batch.Cancelled != 2 {
		t.Errorf("the batch is %+v: %v", batch, err)
	}
}

func TestAJobsPageSaysWhoHasEndedOrReplayedIt(t *testing.T) {
	r, browser := newBrowserRig(t)
	thrice := shareq.WithRetry(shareq.RetryPolicy{MaxAttempts: 3, Backoff: shareq.Exponential(time.Millisecond, time.Millisecond)})
	plain, tracked, mux := shareq.NewTask[string]("plain", thrice), shareq.NewTask[string]("tracked", thrice, shareq.WithStatus(time.Hour)), shareq.NewMux()
	var mended atomic.Bool
	for _, task := range []shareq.Task[string]{plain, tracked} {
		task.Handle(mux, func(context.Context, shareq.Job[string]) error {
			return map[bool]error{false: errors.New("no luck")}[mended.Load()]
		})
	}
	r.work(mux)
	r.enqueue(plain.Spec("", shareq.ID("later"), shareq.After(time.Hour)), plain.Spec("", shareq.ID("plain")),
		tracked.Spec("", shareq.ID("tracked")), tracked.Spec("", shareq.ID("again")))
	r.open(browser, "job", "id", "later")
	confirm(browser, "#cancel", "Cancel 1 job?", "Done: 1 job cancelled")
	kafkatest.Eventually(t, "only its status is left", func() bool { s := r.stats(); return s.Backlog+s.WaitingTimers+s.DueTimers+s.RetryBacklog == 0 })
	browser.Follow("#back")
	browser.AwaitText("main", "It was cancelled by ada")
	for _, id := range []string{"plain", "tracked"} {
		r.open(browser, "job", "id", id)
		confirm(browser, "#purge", "Purge 1 job?", "Done: 1 job purged")
		browser.Follow("#back")
		browser.AwaitText("main", "was purged by ada")
		wantNot(t, browser, "main .actions", "…")
	}
	r.awaitState("again", inspect.JobDead)
	mended.Store(true)
	r.open(browser, "job", "id", "again")
	confirm(browser, "#replay", "Replay 1 job?", "Done: 1 job replayed")
	browser.Follow("#back")
	browser.AwaitText("#state", "succeeded")
	want := "Enqueued\nAttempt 1 failed\nAttempt 2 failed\nAttempt 3 failed\nDied\nReplayed\nAttempt 1 succeeded"
	if timeline := browser.Text(".timeline b"); timeline != want {
		t.Errorf("the timeline is:\n%s", timeline)
	}
	r.open(browser, "jobs", "state", "finished")
	if listed := browser.Text("td.job code"); listed != "again\ntracked\nplain\nlater" || r.stats().DeadLetters != 0 {
		t.Errorf("the finished jobs are:\n%s", listed)
	}
}

func TestAJobThatIsCancelledInAPauseIsCancelledEverywhere(t *testing.T) {
	r, browser := newBrowserRig(t)
	task, mux, ran := shareq.NewTask[string]("mail"), shareq.NewMux(), make(chan string, 9)
	task.Handle(mux, func(_ context.Context, job shareq.Job[string]) error {
		ran <- job.ID
		return nil
	})
	wantOnlyCancelled := func(id string) {
		t.Helper()
		r.open(browser, "job", "id", id)
		browser.AwaitText("#state", "cancelled")
		wantNot(t, browser, "#state, main .actions", "being")
		wantNot(t, browser, "main .actions", "Run now")
		for _, state := range []string{"queued", "scheduled", "paused"} {
			r.open(browser, "jobs", "state", state)
			wantNot(t, browser, "td.job", id)
			browser.AwaitText(".states [aria-current]", " 0")
		}
	}
	r.enqueue(task.Spec("", shareq.ID("unfetched"), shareq.After(time.Hour)))
	r.open(browser, "jobs", "state", "scheduled")
	confirm(browser, ".cancel", "Cancel 1 job?", "Done: 1 job cancelled")
	wantOnlyCancelled("unfetched")

	r.work(mux)
	for _, pause := range []inspect.Match{{Kind: "mail"}, {All: true}} {
		r.enqueue(task.Spec("", shareq.ID("delayed"), shareq.After(time.Hour)))
		kafkatest.Eventually(t, "it is a timer", func() bool { s := r.stats(); return s.WaitingTimers == 1 && s.Backlog+s.RetryBacklog+s.DueTimers == 0 })
		must(t, r.inspector.Pause(t.Context(), pause))
		_, err := r.inspector.Workers(t.Context()) // which have then heard of it
		must(t, err)
		r.enqueue(task.Spec("", shareq.ID("held")))
		r.open(browser, "jobs", "state", "all", "kind", "mail")
		confirm(browser, ".cancel", "Cancel 2 jobs?", "Done: 2 jobs cancelled")
		wantOnlyCancelled("delayed")
		wantOnlyCancelled("held")
		browser.Follow("#resume-0")
	}
	r.enqueue(task.Spec("", shareq.ID("last")))
	if id := kafkatest.Receive(t, "a job", ran); id != "last" {
		t.Errorf("%s has run", id)
	}
}

// It takes the minute after which a gate or all slots count as stuck.
func TestTheFirstLookNamesEachTroubleAndLinksToItsCause(t *testing.T) {
	r, browser := newBrowserRig(t)
	mux := shareq.NewMux()
	failing, hang := shareq.NewTask[string]("failing"), shareq.NewTask[string]("hang")
	gated := shareq.NewTask[string]("gated", shareq.WithConcurrency("calls", func(key string) string { return key }, 1))
	failing.Handle(mux, func(context.Context, shareq.Job[string]) error {
		return shareq.RetryAfter(errors.New("no luck"), time.Hour)
	})
	hang.Handle(mux, runUntilStopped)
	gated.Handle(mux, runUntilStopped)
	r.work(mux, func(c *worker.Config) { c.Concurrency = 2 })
	r.bury(23, "mail", "no luck")
	r.enqueue(slices.Concat(slices.Repeat([]shareq.Spec{failing.Spec("")}, 40), slices.Repeat([]shareq.Spec{gated.Spec("acme")}, 100))...)
	kafkatest.Eventually(t, "they wait", func() bool { s := r.stats(); return s.RetryingTimers == 40 && s.WaitingAtGates == 99 })
	r.enqueue(hang.Spec("", shareq.ID("hung")))
	r.awaitRunning(2)
	r.enqueue(failing.Spec(""))
	must(t, r.inspector.Pause(t.Context(), inspect.Match{Kind: "other"}))
	must(t, admin.SetTopicSetting(t.Context(), r.kafka.Client, r.name+".dlq", "cleanup.policy", "compact,delete"))
	time.Sleep(time.Minute)

	for _, trouble := range []struct{ harm, selector, cause string }{
		{"Jobs can be lost", ".finding", "cleanup.policy=compact,delete"},
		{"Partly paused", "#list", "No pause holds a job back"},
		{"All slots are held", "td.job", "hung"},
		{"A gate is blocked", "#range", "of 100"},
		{"Jobs are failing", "#range", "40 jobs"},
		{"Jobs have died", "#range", "23 jobs"},
	} {
		browser.Open(r.url("./"))
		wantNot(t, browser, ".summary .badge.good, .summary .health", "lowing")
		browser.AwaitText(".health", trouble.harm)
		link := fmt.Sprintf(`[...document.querySelectorAll(".health a")].find(a => a.innerText === %q).href`, trouble.harm)
		browser.Open(browsertest.Evaluate[string](browser, link))
		browser.ReloadUntil(trouble.selector, trouble.cause)
	}
	browser.AwaitText(".queue .badge.bad", "Jobs can be lost")
	r.open(browser, "doctor")
	harms := "Jobs can be lost\nPartly paused\nAll slots are held\nA gate is blocked\nJobs are failing\nJobs have died"
	if found := browser.Text(".finding h2"); !strings.HasPrefix(found, harms) {
		t.Errorf("the doctor has found:\n%s", found)
	}
	browser.Follow(`.cause[href*="running"]`)
	browser.AwaitText("td.job", "hung")
}

func TestAFormThatIsSentTwiceActsOnce(t *testing.T) {
	r, browser := newBrowserRig(t)
	task, mux := shareq.NewTask[string]("mail"), shareq.NewMux()
	task.Handle(mux, succeed)
	must(t, task.Schedule(mux, "yearly", shareq.Every(365*24*time.Hour), ""))
	key := r.fixableFinding()
	r.work(mux)
	must(t, r.inspector.Pause(t.Context(), inspect.Match{Kind: "other"}))

	r.open(browser, "new", "kind", "mail")
	browser.Type("[name=args]", `"ada"`)
	browser.SubmitTwice("#enqueue")
	browser.AwaitText("#notice", "The job was enqueued.")
	r.open(browser, "schedules")
	browser.SubmitTwice("#run-0")
	browser.AwaitText("#notice", "The job was enqueued.")
	r.open(browser, "doctor")
	browser.SubmitTwice(`form[action*="` + key + `"] .fix`)
	browser.AwaitText("#notice", "The fix was carried out.")
	browser.SubmitTwice("#resume-0")
	browser.AwaitText("#notice", "Resumed.")
	r.enqueue(task.Spec("", shareq.ID("later"), shareq.After(time.Hour)))
	r.open(browser, "job", "id", "later")
	browser.Follow("#run-now")
	browser.SubmitTwice("#confirm")
	browser.AwaitText("h2", "Done: 1 job made due")
	r.awaitState("later", inspect.JobUnknown)
	if queued, retried := len(r.kafka.Records(r.name)), len(r.kafka.Records(r.name+".retry")); queued != 2 || retried != 2 {
		t.Errorf("the queue has had %d jobs, and the retry topic %d", queued, retried)
	}

	form := r.link("enqueue", "kind", "mail", "once", "token")
	if first, second := r.post(form), r.post(form); !strings.HasPrefix(second, first) || !r.get(second).shows("sent twice, and carried out once") {
		t.Errorf("the second leads to %s, and the first to %s", second, first)
	}
	r.await(r.post(r.link("resume", "pause", pauseID(inspect.Match{Kind: "other"}))), "That pause had already ended.")
	r.await(r.post(r.link("fix", "finding", "old")), "nothing to fix")
}

func TestAnActionTakesWhatTheFormShows(t *testing.T) {
	r, browser := newBrowserRig(t)
	for n := range 12 {
		region := kgo.RecordHeader{Key: "region", Value: []byte([]string{"eu", "us"}[n%2])}
		r.kafka.Produce(r.letter(fmt.Sprint(n), "mail", []string{"mailbox is full", "mailbox is full", "timeout"}[n%3], region))
	}
	r.open(browser, "jobs", "state", "dead")
	browser.Follow(".groups tr:first-child a.strong")
	browser.Type("[name=header]", "region=eu")
	browser.Follow("#search")
	confirm(browser, "#list .replay", "Replay 4 jobs?", "Done: 4 jobs replayed")
	browser.Follow("#to-list")
	browser.AwaitText(".terms", "region=eu")
	browser.AwaitText(".terms", "mailbox is full")
	r.open(browser, "jobs", "state", "dead")
	browser.Type("[name=error]", "timeout")
	confirm(browser, "#list .purge", "Purge 4 jobs?", "Done: 4 jobs purged")
	if stats := r.stats(); stats.DeadLetters != 4 || stats.RetryBacklog != 4 {
		t.Errorf("the stats are %+v", stats)
	}
}

func TestEveryCountLeadsToItsJobs(t *testing.T) {
	r, browser := newBrowserRig(t)
	mux, member := shareq.NewMux(), shareq.NewTask[string]("member")
	wide := shareq.NewTask[string]("wide", shareq.WithConcurrency("wide", func(key string) string { return key }, 8))
	member.Handle(mux, func(context.Context, shareq.Job[string]) error { return shareq.Permanent(errors.New("a bug")) })
	wide.Handle(mux, runUntilStopped)
	_, err := r.producer.SendBatch(t.Context(), "album", slices.Values(slices.Repeat([]shareq.Spec{member.Spec("")}, 3)), member.Spec(""))
	must(t, err)
	r.open(browser, "batches", "id", "album")
	browser.Follow("#members")
	browser.AwaitText("#range", "3 jobs")

	r.work(mux, func(c *worker.Config) { c.Concurrency = 200 })
	r.open(browser, "batches", "id", "album")
	browser.AwaitText("td", "3 died")
	browser.Follow("a.alarm")
	browser.AwaitText("#range", "3 jobs")

	specs := slices.Repeat([]shareq.Spec{wide.Spec("busy")}, 9)
	for n := range 105 {
		specs = append(specs, wide.Spec(fmt.Sprint("key-", n)))
	}
	r.enqueue(specs...)
	kafkatest.Eventually(t, "all holders run", func() bool {
		workers, err := r.inspector.Workers(t.Context())
		return err == nil && len(workers.Answered) == 1 && workers.Answered[0].Running == 113 && r.stats().WaitingAtGates == 1
	})
	r.open(browser, "gates")
	browser.Follow("a.holding")
	if holders := strings.Count(browser.Text("td.wide"), "Holds: concurrency wide, key busy"); holders != 8 {
		t.Errorf("%d holders are listed", holders)
	}
	browser.Follow("tbody tr:last-child td.job a")
	browser.AwaitText("#gate", "concurrency wide, key busy")
	r.open(browser, "gates")
	browser.Type("[name=key]", "key-104")
	browser.Follow("#search")
	browser.AwaitText("#range", "1 job")
}

func TestAPauseAsksAndBadJSONIsShownAtItsPlace(t *testing.T) {
	r, browser := newBrowserRig(t)
	browser.ExpectRefusals()
	r.open(browser, "new", "kind", "mail")
	browser.Type("[name=args]", "\n{\n \"né\": 1,,\n}")
	browser.Follow("#enqueue")
	browser.AwaitText("label:has([name=args][aria-invalid]) .error", "Line 3, column 10")
	if kept := browsertest.Evaluate[string](browser, `document.querySelector("[name=args]").value`); kept != "\n{\n \"né\": 1,,\n}" {
		t.Errorf("the field has %q", kept)
	}
	r.open(browser, "job", "id", "any")
	browser.Follow("#pause-queue")
	browser.AwaitText("h2", "Pause the whole queue "+r.name+"?")
	if stats := r.stats(); stats.Paused || stats.Backlog != 0 {
		t.Errorf("the stats are %+v", stats)
	}
}
