package web

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/browsertest"
	"github.com/shareq-go/shareq/internal/display"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func confirm(browser *browsertest.Browser, button, question, outcome string) {
	browser.Follow(button)
	browser.AwaitText("h2", question)
	browser.Follow("#confirm")
	browser.AwaitText("h2", outcome) // "1 job purged" alone would also match the progress, "0 of 1 job purged…"
}

func TestJobsAreEnqueuedPausedRunAndCancelledInABrowser(t *testing.T) {
	r := newRig(t)
	browser := browsertest.Start(t)
	tracked, mux, ran := shareq.WithStatus(time.Hour), shareq.NewMux(), make(chan shareq.Job[string], 100)
	mail, slow := shareq.NewTask[string]("mail", tracked), shareq.NewTask[string]("slow", tracked)
	flaky := shareq.NewTask[string]("flaky", tracked, shareq.WithRetry(shareq.RetryPolicy{Backoff: shareq.Exponential(time.Hour, time.Hour)}))
	mail.Handle(mux, func(_ context.Context, job shareq.Job[string]) error {
		ran <- job
		return job.SetResult("sent to " + job.Args)
	})
	slow.Handle(mux, runUntilStopped)
	flaky.Handle(mux, func(_ context.Context, job shareq.Job[string]) error {
		return map[int]error{1: errors.New("not yet")}[job.Attempt]
	})
	must(t, mail.Schedule(mux, "yearly", shareq.Every(365*24*time.Hour), "everyone"))
	r.work(mux)

	t.Log("pause, enqueue and resume")
	browser.Open(r.url("./"))
	browser.AwaitText(".summary", "Idle")
	browser.Follow(".summary h2 a")
	browser.Follow("#pause-queue")
	browser.Follow("#confirm")
	browser.AwaitText(".banner", "Paused.")
	_, err := r.inspector.Workers(t.Context()) // which have then heard of the pause
	must(t, err)
	browser.Follow(`.tabs a[href^="./new"]`)
	for field, text := range map[string]string{"kind": " mail ", "args": ` "ada"`, "headers": "tenant: acme", "id": "first"} {
		browser.Type(".form [name="+field+"]", text)
	}
	browser.Follow("#enqueue")
	browser.AwaitText("#state", "paused")
	if stats := r.stats(); !stats.Paused || stats.Backlog != 1 {
		t.Errorf("the stats are %+v", stats)
	}
	browser.Follow("#resume-0")
	if job := kafkatest.Receive(t, "the job", ran); job.ID != "first" || job.Args != "ada" || job.Header("tenant") != "acme" {
		t.Errorf("the job is %+v", job)
	}

	t.Log("find a job by the keyboard")
	browser.Press("/")
	browsertest.Evaluate[string](browser, `document.activeElement.value = ""`) // the driver types the slash too
	browser.Press("first")
	browser.Follow("#find")
	browser.Follow("main h2 a")
	browser.AwaitText("#result", "sent to ada")
	browser.AwaitText("#args", `"ada"`)

	t.Log("run now: a retry, scheduled jobs and a schedule")
	later := shareq.After(time.Hour)
	r.enqueue(flaky.Spec("", shareq.ID("flaky")), mail.Spec("soon", later, shareq.Header("tenant", "acme")), mail.Spec("never", later, shareq.ID("never")))
	kafkatest.Eventually(t, "three timers wait", func() bool { return r.stats().WaitingTimers == 3 })
	browser.Open(r.url(r.link("jobs", "state", "retrying")))
	browser.Follow("td.job a")
	confirm(browser, "#run-now", "Run now 1 job?", "Done: 1 job made due")
	browser.Follow("#back")
	browser.AwaitText(".timeline", "Attempt 2 succeeded")
	browser.AwaitText(".timeline", "not yet")
	browser.Open(r.url(r.link("jobs", "state", "scheduled")))
	browser.Type("[name=header]", "tenant = acme")
	browser.Follow("#search")
	confirm(browser, ".run-now", "Run now 1 job?", "Done: 1 job made due")
	if job := kafkatest.Receive(t, "the scheduled job", ran); job.Args != "soon" {
		t.Errorf("the job is %+v", job)
	}
	browser.Open(r.url(r.link("schedules")))
	browser.Follow("#run-0")
	if job := kafkatest.Receive(t, "the schedule's job", ran); job.Args != "everyone" {
		t.Errorf("the job is %+v", job)
	}

	t.Log("cancel: a scheduled job, a running one, a kind and a batch")
	browser.Open(r.url(r.link("jobs", "state", "scheduled")))
	confirm(browser, ".cancel", "Cancel 1 job?", "Done: 1 job cancelled")
	r.awaitState("never", inspect.JobCancelled)
	r.enqueue(slow.Spec("", shareq.ID("running")))
	browser.Open(r.url(r.link("jobs", "state", "running")))
	browser.AwaitText("td", "3 of 8")
	browser.Follow("td.job a")
	confirm(browser, "#cancel", "Cancel 1 job?", "Done: 1 job cancelled")
	r.awaitState("running", inspect.JobCancelled)
	r.enqueue(slow.Spec("", shareq.ID("also running")), slow.Spec("", shareq.ID("delayed"), later), mail.Spec("", shareq.ID("spared"), later))
	r.awaitState("also running", inspect.JobRunning)
	kafkatest.Eventually(t, "two timers wait", func() bool { s := r.stats(); return s.WaitingTimers == 2 && s.Backlog == 1 })
	browser.Open(r.url(r.link("jobs", "state", "all", "kind", "slow")))
	browser.Follow("#pause-matching")
	browser.Follow("#confirm")
	browser.AwaitText(".banner", `Paused: jobs with kind "slow"`)
	browser.Follow("#resume-0")
	browser.Open(r.url(r.link("jobs", "state", "all", "kind", "slow")))
	confirm(browser, ".cancel", "Cancel 2 jobs?", "Done: 2 jobs cancelled")
	r.awaitState("also running", inspect.JobCancelled)
	r.awaitState("delayed", inspect.JobCancelled)
	r.awaitState("spared", inspect.JobScheduled)
	_, err = r.producer.SendBatch(t.Context(), "album", slices.Values([]shareq.Spec{slow.Spec(""), slow.Spec("")}), mail.Spec("callback"))
	must(t, err)
	browser.Open(r.url(r.link("batches")))
	browser.AwaitText("td", "0 of 2")
	confirm(browser, ".cancel", "Cancel 2 jobs?", "Done: 2 jobs cancelled")
	if job := kafkatest.Receive(t, "the callback", ran); job.Batch.Cancelled != 2 {
		t.Errorf("the callback has %+v", job.Batch)
	}
}

// produceHook holds the nth record that the handler writes to a retry topic.
type produceHook struct {
	left    atomic.Int64
	reached chan struct{}
	release chan struct{}
}

func (h *produceHook) OnProduceRecordBuffered(record *kgo.Record) {
	if strings.HasSuffix(record.Topic, ".retry") && h.left.Add(-1) == 0 {
		close(h.reached)
		<-h.release
	}
}

func TestDeadJobsAreReplayedPurgedAndStoppedInABrowser(t *testing.T) {
	hook := &produceHook{reached: make(chan struct{}), release: make(chan struct{})}
	r := newRig(t, func(c *Config) { c.KafkaOptions = []kgo.Opt{kgo.WithHooks(hook)} })
	release := sync.OnceFunc(func() { close(hook.release) })
	defer release()
	browser := browsertest.Start(t)
	want := func(dead int64, replayed int) {
		t.Helper()
		if stats, copies := r.stats(), r.kafka.Records(r.name+".retry"); stats.DeadLetters != dead || len(copies) != replayed {
			t.Errorf("%d jobs are dead and %d replayed, not %d and %d", stats.DeadLetters, len(copies), dead, replayed)
		}
	}
	r.bury(60, "mail", "mailbox 7 is full")
	r.bury(3, "report", "Disk Full")
	dead := r.url(r.link("jobs", "state", "dead"))

	t.Log("pages, and a preview that is declined")
	browser.Open(dead)
	browser.Follow("[rel=next]")
	if rows := browsertest.Evaluate[int](browser, `document.querySelectorAll("td.job").length`); rows != 13 {
		t.Errorf("the second page has %d jobs", rows)
	}
	browser.Follow("#list .purge")
	browser.AwaitText("h2", "Purge 63 jobs?")
	browser.Follow("#stop")
	browser.AwaitText("h2", "Nothing was changed")
	want(63, 0)

	t.Log("replay a group, but not a letter that came after the preview")
	browser.Open(dead)
	browser.Follow(".groups tr:first-child .replay")
	browser.AwaitText("h2", "Replay 60 jobs?")
	r.kafka.Produce(r.letter("late", "mail", "mailbox 8 is full"))
	browser.Follow("#confirm")
	browser.AwaitText("h2", "Done: 60 jobs replayed")
	want(4, 60)

	t.Log("purge by an error's text")
	browser.Open(dead)
	browser.Type("[name=error]", " disk full ")
	browser.Follow("#search")
	confirm(browser, ".purge", "Purge 3 jobs?", "Done: 3 jobs purged")
	want(1, 60)

	t.Log("watch a replay from the overview, and stop it")
	const many = 6000
	r.bury(many-1, "bulk", "no luck")
	hook.left.Store(many / 2)
	browser.Open(dead)
	confirm(browser, "#list .replay", "Replay 6,000 jobs?", "of 6,000 jobs replayed")
	kafkatest.Receive(t, "half of the replay", hook.reached)
	browser.Open(r.url("./"))
	browser.Follow(".banner a")
	if done := browsertest.Evaluate[int](browser, `document.querySelector("progress").value`); done == 0 || done > many/2 {
		t.Errorf("the progress bar is at %d", done)
	}
	browser.Follow("#stop")
	release()
	browser.AwaitText("h2", "Stopped: ")
	left := r.stats().DeadLetters
	browser.AwaitText("h2", "Stopped: "+display.Count(many-left, "job")+" replayed")
	if want(left, 60+many-int(left)); left == 0 {
		t.Error("the replay went on to its end")
	}

	t.Log("a fix of the doctor's")
	key := r.fixableFinding()
	browser.Open(r.url(r.link("doctor")))
	browser.Follow(`form[action*="` + key + `"] .fix`)
	browser.AwaitText(".banner", "The fix was carried out.")
	kafkatest.Eventually(t, "the setting is right", func() bool { return r.isolationFinding() == "" })
}
