package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/step"
)

func TestJobsAreShownAwaitedAndCancelled(t *testing.T) {
	s := newSite(t)
	const hostile = "a\x1b[2Jb"
	started := make(chan struct{}, 1)
	mux := shareq.NewMux()
	shareq.NewTask[string]("export", shareq.WithStatus(time.Hour)).Handle(mux, func(ctx context.Context, job shareq.Job[string]) error {
		switch job.Args {
		case "fail":
			return shareq.Permanent(errors.New(hostile))
		case "hang":
			job.SetProgress(3, 7)
			started <- struct{}{}
			<-ctx.Done()
			return ctx.Err()
		}
		return job.SetResult(int64(9007199254740993))
	})
	for _, do := range []string{"succeed", "fail", "hang"} {
		s.run("enqueue", s.queue, "export", `"`+do+`"`, "--id", do)
	}
	s.expect(0, "queued", "job", "show", s.queue, " hang ")
	first := s.expect(0, "succeed", "jobs", "--limit", "2")
	cursor := regexp.MustCompile(`--cursor (\S+)`).FindStringSubmatch(first.stderr)
	if cursor == nil {
		t.Fatalf("there is no cursor in %q", first.stderr)
	}
	if rest := decodeLines[struct{ ID string }](t, s.run("jobs", "--json", "--cursor", cursor[1])); len(rest) != 1 || rest[0].ID != "hang" {
		t.Errorf("the second page is %v", rest)
	}
	s.expect(1, "still queued", "job", "await", "succeed", "--timeout", "3s")

	workMux(t, s.workerConfig(), mux)
	s.expect(0, `"result":9007199254740993`, "job", "await", "succeed", "--json")
	if dead := s.expect(1, "rejected after", "job", "await", "fail"); strings.Contains(dead.stdout, hostile) {
		t.Errorf("a control code reached the terminal: %q", dead.stdout)
	}
	s.expect(0, `"id":"fail"`, "dlq", "list", "--page", "--json")
	kafkatest.Receive(t, "the long job", started)
	s.expect(0, "3 of 7", "workers")
	s.expect(0, `"id":"hang"`, "workers", "--json")

	s.expect(2, "or else --all", "job", "cancel")
	s.expect(2, "or else --all", "job", "cancel", "--all", "--kind", "export")
	s.expect(2, "empty", "job", "cancel", s.queue, " ")
	s.expect(1, "--yes", "job", "cancel", s.queue, "--kind", "export")
	s.expect(0, `The cancellation of jobs with id "hang" is confirmed by 1 worker`, "job", "cancel", "hang")
	s.expect(1, "the job is cancelled", "job", "await", "hang")
	s.expect(1, "no topic has a trace", "job", "show", "other")
	s.expect(0, "The job's state is: succeeded.", "job", "cancel", "succeed")
	s.expect(1, `"events":[{"state":"cancelled"`, "job", "await", "hang", "--json")
	ended := decodeLines[struct{ ID, State string }](t, s.run("jobs", "--state", " Dead", "--state", "cancelled", "--json"))
	if got := fmt.Sprint(ended); got != "[{fail dead} {hang cancelled}]" {
		t.Errorf("the dead and cancelled jobs are %s", got)
	}
	s.expect(2, "choose from queued,", "jobs", "--state", "failed")
}

func TestPausesAreMadeShownAndEnded(t *testing.T) {
	s := newSite(t)
	ran := make(chan string, 9)
	s.expect(0, `Paused jobs with header "tenant=acme"`, "pause", "-H", " tenant = acme ")
	s.expect(2, "name=value", "pause", "-H", "tenant=")
	s.expect(2, "once", "pause", "--kind", "a", "--kind", "b")
	s.run("enqueue", s.queue, "raw", "--id", "held", "-H", "tenant=acme")
	work(t, s.workerConfig(), func(_ context.Context, job shareq.Job[[]byte]) error { ran <- job.ID; return nil })
	kafkatest.Eventually(t, "the job is parked", func() bool { return strings.Contains(s.run("stats", "--json"), `"paused_jobs":1`) })
	s.expect(0, "paused", "timers", "list", "--page")
	s.expect(0, `"state":"paused"`, "job", "show", "held", "--json")
	for _, command := range [][]string{{"stats"}, {"pause", "--list"}} {
		s.expect(0, `jobs with header "tenant=acme"`, command...)
	}
	s.expect(0, "Partly paused: some jobs", "doctor")
	s.expect(1, `Still paused: jobs with header "tenant=acme"`, "resume")
	if len(ran) > 0 {
		t.Fatal("the paused job ran")
	}
	s.expect(0, "Resumed", "resume", "--header", "tenant=acme")
	kafkatest.Receive(t, "the job", ran)
	s.expect(0, "Nothing is paused", "resume")
}

func TestStepsAreShownAndSignalled(t *testing.T) {
	s, mux := newSite(t), shareq.NewMux()
	const hostile = "a\x1b[2Jb"
	pack := shareq.NewTask[string]("pack")
	pack.Handle(mux, func(context.Context, shareq.Job[string]) error { return shareq.Permanent(errors.New("no box")) })
	shareq.NewTask[string]("order", shareq.WithSteps(time.Hour)).Handle(mux, func(ctx context.Context, job shareq.Job[string]) error {
		_, _ = step.Do(ctx, hostile, func(context.Context) (int, error) { return 701, nil })
		_, _ = step.Call[string](ctx, "pack", pack.Spec("", shareq.ID("parcel")))
		carrier, err := step.NewSignal[string]("shipped").Wait(ctx, "shipping", time.Hour)
		return errors.Join(err, job.SetResult(carrier))
	})
	workMux(t, s.workerConfig(), mux)
	s.run("enqueue", s.queue, "order", `""`, "--id", "a")
	var shown string
	kafkatest.Eventually(t, "the job waits", func() bool {
		shown = s.run("job", "show", "a")
		return strings.Contains(shown, `the signal "shipped" in step "shipping"`)
	})
	for _, want := range []string{`do +succeeded .* 701`, `pack +call +failed`, `parcel +child +dead .* permanent: no box`, `shipping +signal +waiting`} {
		if !regexp.MustCompile(want).MatchString(shown) || strings.Contains(shown, hostile) {
			t.Errorf("%q is missing, or a control code has reached the terminal:\n%s", want, shown)
		}
	}
	s.expect(0, `"parent":"a"`, "job", "show", "parcel", "--json")

	s.expect(2, "the order is QUEUE ID NAME JSON", "job", "signal", "a", "shipped", `"DHL"`)
	s.expect(2, "single quotes", "job", "signal", s.queue, "a", "shipped", "DHL")
	s.expect(2, "name must have", "job", "signal", s.queue, "a", " ")
	s.expect(0, "kept for a day", "job", "signal", s.queue, "typo", "shipped")
	s.expect(0, `waits for the signal "shipped"`, "job", "signal", s.queue, "a", "delivered")
	s.expect(0, "Sent", "job", "signal", s.queue, " a ", " shipped ", ` "DHL"	`)
	s.expect(0, `"result":"DHL"`, "job", "await", "a", "--json")
	s.expect(0, "will not take", "job", "signal", "--queue", s.queue, "a", "shipped")
}
