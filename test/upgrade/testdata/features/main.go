// Command features is a user's program for the second release, with each feature that stores something.
//
//	features config                   prints its configuration
//	features failing|healed ADDRESS   works, prints each run, and serves its metrics
//	features send ID CHAIN            enqueues a chain
//	features batch ID CHAIN...        enqueues a batch of chains
//	features schema                   prints the outbox's table
//	features add ID KEY DELAY CHAIN   adds a chain to the outbox
//
// A CHAIN is what each link does in a failing worker, between commas. A worker relays the outbox
// if DATABASE names one, and has periodic jobs if SCHEDULES is set.
package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/outbox"
	"github.com/shareq-go/shareq/worker"
)

var (
	output = log.New(os.Stdout, "", 0)
	plain  = shareq.NewTask[string]("plain")
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	cfg, args := must(worker.ConfigFromEnv()), os.Args[2:]
	switch os.Args[1] {
	case "config":
		printConfig(cfg)
	case "failing", "healed":
		work(ctx, cfg, os.Args[1] == "failing", args[0])
	case "send":
		must(queueOf(cfg).Send(ctx, chain(args[1], shareq.ID(args[0]))))
	case "batch":
		var members []shareq.Spec
		for _, links := range args[1:] {
			members = append(members, chain(links))
		}
		must(queueOf(cfg).SendBatch(ctx, args[0], slices.Values(members), plain.Spec("report")))
	case "schema":
		output.Print(outbox.PostgreSQL.Schema())
	case "add":
		spec := chain(args[3], shareq.ID(args[0]), shareq.Key(args[1]), shareq.After(must(time.ParseDuration(args[2]))))
		tx := must(database().BeginTx(ctx, nil))
		must(outbox.PostgreSQL.Add(ctx, tx, queueOf(cfg), spec))
		check(tx.Commit())
	default:
		log.Fatalf("no command %q", os.Args[1])
	}
}

func printConfig(cfg worker.Config) {
	output.Println(cfg.Brokers, cfg.Queue, cfg.Group, cfg.Concurrency, cfg.DeadLetterTopic, cfg.DisableDeadLetters, cfg.Retry.MaxAttempts,
		cfg.ShutdownTimeout, cfg.Lease, cfg.MemoryBudget, cfg.AssignedPartitionsOnly, cfg.StartAtLatest, cfg.DisableTimers,
		cfg.DeliveryLimit, len(cfg.KafkaOptions) > 0)
	for _, q := range cfg.Queues {
		output.Println(q.Name, q.Pattern, q.Priority, q.Weight, q.MaxSlots, q.Ordered)
	}
}

// chain gives each link its number as its argument. The options are the first link's.
func chain(links string, opts ...shareq.EnqueueOption) shareq.Spec {
	actions := strings.Split(links, ",")
	spec := plain.Spec("link-0", append(opts, shareq.Header("do", actions[0]))...)
	for i, action := range actions[1:] {
		link := []shareq.EnqueueOption{shareq.Header("do", action)}
		if action == "later" {
			link = append(link, shareq.After(time.Hour))
		}
		spec = spec.Then(plain.Spec(fmt.Sprint("link-", i+1), link...))
	}
	return spec
}

func work(ctx context.Context, cfg worker.Config, failing bool, address string) {
	registry := prometheus.NewRegistry()
	cfg.Metrics = registry
	go func() { log.Fatal(http.ListenAndServe(address, promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))) }()
	if os.Getenv("DATABASE") != "" {
		relay := outbox.RelayConfig{Dialect: outbox.PostgreSQL, DB: database(), Client: connect(cfg), Metrics: registry}
		go func() { check(outbox.Relay(ctx, relay)) }()
	}
	letGo, stop := signal.NotifyContext(context.Background(), syscall.SIGUSR1)
	defer stop()
	h := handler{failing: failing, letGo: letGo.Done()}
	check(must(worker.New(cfg, h.mux(len(cfg.Queues) > 0 && cfg.Queues[0].Ordered))).Run(ctx))
}

type handler struct {
	failing bool
	letGo   <-chan struct{} // ends the jobs that hold
}

func (h handler) mux(ordered bool) *shareq.Mux {
	// Tests cannot wait for an hour, so a healed worker has a rate that is higher by one, and a short debounce.
	perHour, quiet := 3, time.Millisecond
	if h.failing {
		perHour, quiet = 2, time.Hour
	}
	key, tracked := func(args string) string { return args }, shareq.WithStatus(24*time.Hour)
	tasks := []shareq.Task[string]{plain, shareq.NewTask[string]("tracked", tracked)}
	if !ordered {
		tasks = append(tasks,
			shareq.NewTask[string]("limited", shareq.WithConcurrency("tenant", key, 1)),
			shareq.NewTask[string]("rated", shareq.WithRate("api", key, perHour, time.Hour)),
			shareq.NewTask[string]("unique", shareq.WithUnique(key, time.Hour), tracked),
			shareq.NewTask[string]("debounced", shareq.WithDebounce(key, quiet, 2*time.Hour), tracked))
	}
	mux := shareq.NewMux()
	for _, task := range tasks {
		task.Handle(mux, h.handle)
	}
	shareq.NewTask[string]("bulk").HandleMany(mux, shareq.Bulk{Size: 2, Wait: time.Millisecond}, h.handleMany)
	if os.Getenv("SCHEDULES") != "" {
		// None of these ticks twice in a test, and yet one of them ticks about every second.
		for seconds := 100; seconds < 300; seconds++ {
			check(plain.Schedule(mux, fmt.Sprint("every-", seconds), shareq.Every(time.Duration(seconds)*time.Second), "tick"))
		}
		check(plain.Schedule(mux, "leap-day", shareq.Cron("0 0 29 2 *", nil), "leap"))
	}
	return mux
}

func (h handler) handleMany(ctx context.Context, jobs []shareq.Job[string]) (err error) {
	for _, job := range jobs {
		err = errors.Join(err, h.handle(ctx, job))
	}
	return err
}

// handle does what the header "do" says, after it has stored the header "save" as a checkpoint.
func (h handler) handle(ctx context.Context, job shareq.Job[string]) error {
	run := fmt.Sprintf("%s attempt=%d args=%s", job.ID, job.Attempt, job.Args)
	var cursor json.RawMessage
	if must(job.Restore(&cursor)) {
		run += " cursor=" + string(cursor)
	}
	if b := job.Batch; job.Args == "report" {
		run += fmt.Sprintf(" batch=%s succeeded=%d dead=%d cancelled=%d", b.ID, b.Succeeded, b.Dead, b.Cancelled)
	}
	if save := job.Header("save"); save != "" && h.failing {
		check(job.Checkpoint(ctx, json.RawMessage(save)))
	}
	output.Println(run)

	switch do := job.Header("do"); {
	case do == "hold":
		select {
		case <-h.letGo:
		case <-ctx.Done():
			return ctx.Err()
		}
	case !h.failing:
	case do == "refuse":
		return shareq.Permanent(errors.New("no such account"))
	case do == "fail":
		return shareq.RetryAfter(errors.New("mailbox full"), time.Hour)
	case do == "stumble" && job.Attempt == 1:
		return shareq.RetryAfter(errors.New("line busy"), time.Millisecond)
	case do == "hang":
		<-ctx.Done()
		return ctx.Err()
	}
	if job.Kind != "tracked" {
		return nil
	}
	job.SetProgress(7, 7)
	return job.SetResult(map[string]int64{job.Args: 9007199254740993})
}

func connect(cfg worker.Config) *kgo.Client {
	return must(kgo.NewClient(kgo.SeedBrokers(cfg.Brokers...)))
}

func queueOf(cfg worker.Config) *shareq.Queue { return must(shareq.NewQueue(connect(cfg), cfg.Queue)) }

func database() *sql.DB { return must(sql.Open("pgx", os.Getenv("DATABASE"))) }

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
