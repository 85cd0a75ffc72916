package shareqtest_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/shareqtest"
	"github.com/shareq-go/shareq/worker"
)

// In a fair queue, a tenant's job does not wait for another's backlog.
func Example_fair() {
	t := new(standIn) // your test's *testing.T
	defer t.end()

	var acmeLeft atomic.Int64
	acmeLeft.Store(1000)
	render, mux := shareq.NewTask[string]("render"), shareq.NewMux()
	hasRun := make(chan bool)
	render.Handle(mux, func(_ context.Context, job shareq.Job[string]) error {
		if job.Tenant() == "globex" {
			hasRun <- acmeLeft.Load() > 0
			return nil
		}
		time.Sleep(20 * time.Millisecond)
		acmeLeft.Add(-1)
		return nil
	})

	broker := shareqtest.Start(t)
	queue := broker.Queue("jobs")
	_, err := render.EnqueueMany(t.Context(), queue, slices.Repeat([]string{"page"}, 1000), shareq.Tenant("acme"))
	check(err)
	_, err = render.Enqueue(t.Context(), queue, "invoice", shareq.Tenant("globex"))
	check(err)
	cfg := broker.Config("jobs")
	cfg.Queue, cfg.Queues, cfg.Concurrency = "", []worker.Queue{{Name: "jobs", Fair: true}}, 1
	broker.Work(cfg, mux)
	fmt.Println("globex has passed acme:", <-hasRun)
	// Output: globex has passed acme: true
}

// A job costs tokens of its tenant's limit, which an operator raises. A provider's refusal closes the gate for a time.
func Example_costs() {
	t := new(standIn) // your test's *testing.T
	defer t.end()

	type chunk struct {
		Tenant string
		Tokens int
	}
	embed := shareq.NewTask[chunk]("embed",
		shareq.WithRate("tokens", func(c chunk) string { return c.Tenant }, 100, time.Minute),
		shareq.WithCost("tokens", func(c chunk) int { return c.Tokens }))
	var wasRefused atomic.Bool
	mux := shareq.NewMux()
	embed.Handle(mux, func(_ context.Context, job shareq.Job[chunk]) error {
		if !wasRefused.Swap(true) {
			return shareq.Throttle("tokens", 50*time.Millisecond)
		}
		fmt.Println(job.Args.Tenant, "has used", job.Args.Tokens, "tokens in attempt", job.Attempt)
		return nil
	})

	broker := shareqtest.Start(t)
	queue, cfg := broker.Queue("chunks"), broker.Config("chunks")
	broker.Work(cfg, mux)
	check(broker.Inspector(cfg).SetLimit(t.Context(), "tokens", "acme", 5000))
	_, err := embed.EnqueueMany(t.Context(), queue, []chunk{{Tenant: "acme", Tokens: 800}, {Tenant: "globex", Tokens: 800}})
	check(err)
	check(broker.Drain(t.Context(), cfg))
	fmt.Println("globex:", broker.DeadLetters(cfg)[0].Reason)
	// Output:
	// acme has used 800 tokens in attempt 1
	// globex: bad_cost
}

// A tenant's schedule is put and deleted at run time.
func Example_storedSchedule() {
	t := new(standIn) // your test's *testing.T
	defer t.end()

	ticks := make(chan string, 100)
	digest, mux := shareq.NewTask[string]("digest"), shareq.NewMux()
	digest.Handle(mux, func(_ context.Context, job shareq.Job[string]) error {
		ticks <- job.Args + " for " + job.Tenant()
		return nil
	})

	broker := shareqtest.Start(t)
	cfg := broker.Config("mail")
	broker.Work(cfg, mux)
	in := broker.Inspector(cfg)
	check(in.PutSchedule(t.Context(), "digest/acme", shareq.Every(time.Second), digest.Spec("news", shareq.Tenant("acme"))))
	fmt.Println(<-ticks)
	check(in.DeleteSchedule(t.Context(), "digest/acme"))
	// Output: news for acme
}

// A sealed job runs as any other. One whose tenant's keys are erased is cancelled.
func Example_sealing() {
	t := new(standIn) // your test's *testing.T
	defer t.end()

	invoice, mux := shareq.NewTask[string]("invoice"), shareq.NewMux()
	invoice.Handle(mux, func(_ context.Context, job shareq.Job[string]) error {
		fmt.Println("sending to", job.Args)
		return nil
	})

	broker := shareqtest.Start(t)
	keys := broker.Keys("acme", "globex")
	ids, err := broker.Queue("mail", shareq.WithSeal(keys)).Send(t.Context(),
		invoice.Spec("ada@example.com", shareq.Tenant("acme")), invoice.Spec("bob@example.com", shareq.Tenant("globex")))
	check(err)
	check(keys.Erase("globex"))
	cfg := broker.Config("mail")
	cfg.Seal = keys
	broker.Work(cfg, mux)
	check(broker.Drain(t.Context(), cfg))
	erased, err := broker.Inspector(cfg).Job(t.Context(), ids[1])
	check(err)
	fmt.Println("the other is", erased.State)
	// Output:
	// sending to ada@example.com
	// the other is cancelled
}
