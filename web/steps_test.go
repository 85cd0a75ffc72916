package web

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/browsertest"
	"github.com/shareq-go/shareq/step"
)

func TestAJobWithStepsIsHurriedSignalledAndStartedOver(t *testing.T) {
	r, mux := newRig(t), shareq.NewMux()
	var charges atomic.Int32
	order, pack := shareq.NewTask[string]("order", shareq.WithSteps(time.Hour)), shareq.NewTask[string]("pack", shareq.WithStatus(time.Hour))
	pack.Handle(mux, func(_ context.Context, job shareq.Job[string]) error { return job.SetResult("boxed") })
	order.Handle(mux, func(ctx context.Context, _ shareq.Job[string]) error {
		_, _ = step.Do(ctx, "charge", func(context.Context) (int32, error) { return 700 + charges.Add(1), nil })
		_, _ = step.Call[string](ctx, "pack", pack.Spec("", shareq.ID("parcel")))
		_ = step.Sleep(ctx, "cool off", time.Hour)
		carrier, _ := step.NewSignal[string]("shipped").Wait(ctx, "shipping", time.Hour)
		err := step.Run(ctx, "track", func(context.Context) error { return shareq.Permanent(errors.New(carrier + " has lost it")) })
		return errors.Join(err, step.Run(ctx, "refund", func(context.Context) error { return nil }))
	})
	r.work(mux)
	r.enqueue(order.Spec("", shareq.ID("a")))
	page := r.link("job", "id", "a")
	if p := r.await(page, "It waits for its sleep to end"); !p.shows("701") || !p.shows(`"boxed"`) || !p.shows("action=run-now") {
		t.Errorf("a result or the action is missing:\n%s", p.body)
	}
	r.await(r.carryOut("Run now 1 job?", "action", "run-now", "state", "scheduled", "id", "a"), "Done: 1 job made due")
	r.await(r.link("jobs", "state", "waiting"), "Waits for the signal “shipped”")
	for form, want := range map[string]string{"name=+&value=1": "name must have", "name=shipped&value=" + url.QueryEscape("DHL"): "not one JSON value"} {
		if p := r.send(http.MethodPost, r.link("signal", "id", "a"), form); p.status != http.StatusBadRequest || !p.shows(want) {
			t.Errorf("%s: status %d\n%s", form, p.status, p.body)
		}
	}

	browser := browsertest.Start(t)
	browser.Open(r.url(page))
	browser.Follow(".children a")
	browser.AwaitText("#result", "boxed")
	browser.Follow("#parent")
	browser.Follow("#new-signal")
	browser.Type("textarea", ` "DHL" `)
	browser.Follow("#signal")
	browser.AwaitText("#steps", "DHL has lost it")
	r.awaitState("a", inspect.JobDead)
	r.await(page, "action=start-over")
	browser.Open(r.url(page))
	browser.Follow("#replay")
	browser.AwaitText("#done", `cannot resume: its handler went on to another step after step "track" had failed`)
	browser.Follow("#start-over")
	browser.AwaitText("h2", "Start over with 1 job?")
	browser.Follow("#confirm")
	browser.AwaitText("h2", "Done: 1 job replayed")
	r.await(page, "702")
	if log := r.log.String(); !strings.Contains(log, "action=signal") || strings.Contains(log, "DHL") {
		t.Errorf("the log lacks the signal, or has its value:\n%s", log)
	}
}
