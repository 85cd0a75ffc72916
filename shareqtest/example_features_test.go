package shareqtest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/shareqtest"
	"github.com/shareq-go/shareq/worker"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A callback runs when every member of its batch has ended.
func Example_batch() {
	t := new(standIn) // your test's *testing.T
	defer t.end()

	resize, report, mux := shareq.NewTask[string]("resize"), shareq.NewTask[string]("report"), shareq.NewMux()
	resize.Handle(mux, func(_ context.Context, job shareq.Job[string]) error {
		if job.Args == "notes.txt" {
			return shareq.Permanent(errors.New("not a picture"))
		}
		return nil
	})
	report.Handle(mux, func(_ context.Context, job shareq.Job[string]) error {
		fmt.Printf("%s: %d resized, %d failed\n", job.Args, job.Batch.Succeeded, job.Batch.Dead)
		return nil
	})

	broker := shareqtest.Start(t)
	members := []shareq.Spec{resize.Spec("a.png"), resize.Spec("b.png"), resize.Spec("notes.txt")}
	_, err := broker.Queue("photos").SendBatch(t.Context(), "album-7", slices.Values(members), report.Spec("Holidays"))
	check(err)
	cfg := broker.Config("photos")
	broker.Work(cfg, mux)
	check(broker.Drain(t.Context(), cfg))
	// Output: Holidays: 2 resized, 1 failed
}

// Each link of a chain runs when the one before it has succeeded.
func Example_chain() {
	t := new(standIn) // your test's *testing.T
	defer t.end()

	step, mux := shareq.NewTask[string]("step"), shareq.NewMux()
	step.Handle(mux, func(_ context.Context, job shareq.Job[string]) error {
		fmt.Println(job.ID, job.Args)
		return nil
	})

	broker := shareqtest.Start(t)
	_, err := broker.Queue("videos").Send(t.Context(), step.Spec("encode", shareq.ID("v1")).Then(step.Spec("publish")))
	check(err)
	cfg := broker.Config("videos")
	broker.Work(cfg, mux)
	check(broker.Drain(t.Context(), cfg))
	// Output:
	// v1 encode
	// v1/then/1 publish
}

// Of three jobs with one key, one runs.
func Example_unique() {
	t := new(standIn) // your test's *testing.T
	defer t.end()

	reindex := shareq.NewTask[string]("reindex", shareq.WithUnique(func(page string) string { return page }, time.Hour))
	mux := shareq.NewMux()
	reindex.Handle(mux, func(_ context.Context, job shareq.Job[string]) error {
		fmt.Println("indexing", job.Args)
		return nil
	})

	broker := shareqtest.Start(t)
	_, err := reindex.EnqueueMany(t.Context(), broker.Queue("search"), []string{"/home", "/home", "/home"})
	check(err)
	cfg := broker.Config("search")
	broker.Work(cfg, mux)
	check(broker.Drain(t.Context(), cfg))
	// Output: indexing /home
}

// A tenant's limits hold across workers.
func Example_limits() {
	t := new(standIn) // your test's *testing.T
	defer t.end()

	tenantOf := func(tenant string) string { return tenant }
	export := shareq.NewTask[string]("export",
		shareq.WithConcurrency("exports", tenantOf, 1),
		shareq.WithRate("api", tenantOf, 100, time.Second))
	var running atomic.Int64
	mux := shareq.NewMux()
	export.Handle(mux, func(context.Context, shareq.Job[string]) error {
		defer running.Add(-1)
		fmt.Println("running:", running.Add(1))
		return nil
	})

	broker := shareqtest.Start(t)
	_, err := export.EnqueueMany(t.Context(), broker.Queue("exports"), []string{"acme", "acme", "acme"})
	check(err)
	cfg := broker.Config("exports")
	broker.Work(cfg, mux)
	check(broker.Drain(t.Context(), cfg))
	// Output:
	// running: 1
	// running: 1
	// running: 1
}

// In an ordered queue, a job that fails holds up the later ones of its key.
func Example_ordered() {
	t := new(standIn) // your test's *testing.T
	defer t.end()

	apply, mux := shareq.NewTask[string]("apply"), shareq.NewMux()
	apply.Handle(mux, func(_ context.Context, job shareq.Job[string]) error {
		if job.Args == "created" && job.Attempt == 1 {
			return shareq.RetryAfter(errors.New("not yet"), 50*time.Millisecond)
		}
		fmt.Println(job.Args)
		return nil
	})

	broker := shareqtest.Start(t)
	_, err := apply.EnqueueMany(t.Context(), broker.Queue("events"), []string{"created", "paid", "shipped"}, shareq.Key("order-7"))
	check(err)
	cfg := broker.Config("events")
	cfg.Queue, cfg.Queues = "", []worker.Queue{{Name: "events", Ordered: true}}
	broker.Work(cfg, mux)
	check(broker.Drain(t.Context(), cfg))
	// Output:
	// created
	// paid
	// shipped
}

// A job goes on from its checkpoint, and its caller awaits the result.
func Example_status() {
	t := new(standIn) // your test's *testing.T
	defer t.end()

	export, mux := shareq.NewTask[int]("export", shareq.WithStatus(time.Hour)), shareq.NewMux()
	export.Handle(mux, func(ctx context.Context, job shareq.Job[int]) error {
		page := 0
		if _, err := job.Restore(&page); err != nil {
			return err
		}
		first := page
		for page < job.Args {
			if page == 2 && job.Attempt == 1 {
				return shareq.RetryAfter(errors.New("the database is busy"), time.Millisecond)
			}
			page++
			job.SetProgress(page, job.Args)
			if err := job.Checkpoint(ctx, page); err != nil {
				return err
			}
		}
		return job.SetResult("resumed after page " + strconv.Itoa(first))
	})

	broker := shareqtest.Start(t)
	id, err := export.Enqueue(t.Context(), broker.Queue("exports"), 3)
	check(err)
	cfg := broker.Config("exports")
	broker.Work(cfg, mux)
	check(broker.Drain(t.Context(), cfg))
	status, err := broker.Inspector(cfg).Await(t.Context(), id)
	check(err)
	fmt.Printf("%s, %d of %d, %s\n", status.State, status.Done, status.Total, status.Result)
	// Output: succeeded, 3 of 3, "resumed after page 2"
}

// A cancellation covers only the jobs that were enqueued before it, so it can move one.
func Example_cancel() {
	t := new(standIn) // your test's *testing.T
	defer t.end()

	remind, mux := shareq.NewTask[string]("remind"), shareq.NewMux()
	remind.Handle(mux, func(_ context.Context, job shareq.Job[string]) error {
		fmt.Println(job.Args)
		return nil
	})

	broker := shareqtest.Start(t)
	queue, cfg := broker.Queue("reminders"), broker.Config("reminders")
	broker.Work(cfg, mux)
	_, err := remind.Enqueue(t.Context(), queue, "tomorrow", shareq.ID("meeting-7"), shareq.After(24*time.Hour))
	check(err)
	check(broker.Inspector(cfg).Cancel(t.Context(), inspect.Match{ID: "meeting-7"}))
	_, err = remind.Enqueue(t.Context(), queue, "now", shareq.ID("meeting-7"))
	check(err)
	check(broker.Drain(t.Context(), cfg))
	// Output: now
}

// A pause holds back one tenant's jobs, and no others.
func Example_pause() {
	t := new(standIn) // your test's *testing.T
	defer t.end()

	export, mux := shareq.NewTask[string]("export", shareq.WithStatus(time.Hour)), shareq.NewMux()
	export.Handle(mux, func(_ context.Context, job shareq.Job[string]) error {
		fmt.Println("exporting for", job.Header("tenant"))
		return nil
	})

	broker := shareqtest.Start(t)
	queue, cfg := broker.Queue("exports"), broker.Config("exports")
	in, acme := broker.Inspector(cfg), inspect.Match{Header: map[string]string{"tenant": "acme"}}
	check(in.Pause(t.Context(), acme))
	broker.Work(cfg, mux)
	ids, err := queue.Send(t.Context(), export.Spec("all", shareq.Header("tenant", "acme")), export.Spec("all", shareq.Header("tenant", "globex")))
	check(err)
	_, err = in.Await(t.Context(), ids[1])
	check(err)
	fmt.Println("resuming")
	check(in.Resume(t.Context(), acme))
	check(broker.Drain(t.Context(), cfg))
	// Output:
	// exporting for globex
	// resuming
	// exporting for acme
}

// Of a burst of edits to one page, only the last is indexed.
func Example_debounce() {
	t := new(standIn) // your test's *testing.T
	defer t.end()

	type Edit struct {
		Page     string
		Revision int
	}
	reindex := shareq.NewTask[Edit]("reindex", shareq.WithDebounce(func(e Edit) string { return e.Page }, 500*time.Millisecond, time.Minute))
	mux := shareq.NewMux()
	reindex.Handle(mux, func(_ context.Context, job shareq.Job[Edit]) error {
		fmt.Println("indexing revision", job.Args.Revision)
		return nil
	})

	broker := shareqtest.Start(t)
	_, err := reindex.EnqueueMany(t.Context(), broker.Queue("search"), []Edit{{"/home", 1}, {"/home", 2}, {"/home", 3}})
	check(err)
	cfg := broker.Config("search")
	broker.Work(cfg, mux)
	check(broker.Drain(t.Context(), cfg))
	// Output: indexing revision 3
}

// One worker serves several queues. A free slot goes to the highest priority that has a job.
func Example_queues() {
	t := new(standIn) // your test's *testing.T
	defer t.end()

	send, mux := shareq.NewTask[string]("send"), shareq.NewMux()
	send.Handle(mux, func(_ context.Context, job shareq.Job[string]) error {
		fmt.Println(job.Args, "from", job.Queue)
		return nil
	})

	broker := shareqtest.Start(t)
	for name, subject := range map[string]string{"urgent": "password reset", "bulk": "newsletter"} {
		_, err := send.Enqueue(t.Context(), broker.Queue(name), subject)
		check(err)
	}
	cfg := broker.Config("urgent")
	cfg.Queue, cfg.Queues = "", []worker.Queue{{Name: "urgent", Priority: 1}, {Name: "bulk", MaxSlots: 2}}
	broker.Work(cfg, mux)
	check(broker.Drain(t.Context(), cfg))
	// Unordered output:
	// password reset from urgent
	// newsletter from bulk
}
