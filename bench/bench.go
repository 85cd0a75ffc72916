package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/admin"
)

const trialTimeout = 10 * time.Minute

// bench owns the servers and the temporary files.
type bench struct {
	options
	dir, classpath string
	cleanUps       []func(context.Context) error

	kafka    *kgo.Client
	reused   bool   // Kafka was running already
	prefix   string // of every topic and group
	names    int
	backlogs map[backlog]string // the topic of each

	postgres string
	pool     *pgxpool.Pool
	redis    *redis.Client
}

func (b *bench) atExit(cleanUp func(context.Context) error) { b.cleanUps = append(b.cleanUps, cleanUp) }

func (b *bench) close() (err error) {
	for _, cleanUp := range slices.Backward(b.cleanUps) {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		err = errors.Join(err, cleanUp(ctx))
		cancel()
	}
	return err
}

// open builds the workers and starts the servers that the chosen systems need.
func (b *bench) open(ctx context.Context) (err error) {
	if _, err := os.Stat("workers"); err != nil {
		return fmt.Errorf("run this in the repository's bench folder: %w", err)
	}
	if b.profiles != "" {
		if err := os.MkdirAll(b.profiles, 0o755); err != nil {
			return err
		}
	}
	if b.dir, err = os.MkdirTemp("", "shareq-bench-"); err != nil {
		return err
	}
	b.atExit(func(context.Context) error { return os.RemoveAll(b.dir) })

	needed := map[system]bool{}
	var needsKafka bool
	for _, w := range b.workloads {
		for _, e := range w.entrants {
			needed[e.system], needsKafka = true, needsKafka || e.system.onKafka()
		}
	}
	b.reused = b.brokers != ""
	if needsKafka && !b.reused { // for the warm-up
		needed[bareSystem], needed[shareqSystem] = true, true
	}

	log.Print("building workers and starting servers")
	for _, s := range append([]system{baselineSystem}, systems...) {
		if needed[s] {
			if err := b.build(ctx, s); err != nil {
				return err
			}
		}
	}
	if needed[riverSystem] || needed[dbosSystem] || slices.ContainsFunc(b.workloads, func(w workload) bool { return w.outbox }) {
		if err := b.startPostgres(ctx); err != nil {
			return err
		}
	}
	if needed[asynqSystem] {
		if err := b.startRedis(ctx); err != nil {
			return err
		}
	}
	if needsKafka {
		return b.openKafka(ctx)
	}
	return nil
}

func (b *bench) openKafka(ctx context.Context) (err error) {
	if !b.reused {
		if err := b.startKafka(ctx); err != nil {
			return err
		}
	}
	b.prefix, b.backlogs = "bench-"+rand.Text()[:8]+"-", map[backlog]string{}
	if b.kafka, err = kgo.NewClient(kgo.SeedBrokers(strings.Split(b.brokers, ",")...)); err != nil {
		return err
	}
	b.atExit(func(context.Context) error {
		b.kafka.Close()
		return nil
	})
	if err := admin.CheckCluster(ctx, b.kafka); err != nil {
		return err
	}
	if b.reused {
		b.atExit(b.deleteTopics)
		return nil
	}
	log.Print("warming up the broker; these figures do not count")
	_, err = b.measure(ctx, warmUp(b.scale, b.nodes), 1)
	return err
}

// measure lets the entrants of a workload take turns, with another going first in
// each round, so that a drift of the machine favours none. It goes on after a failure.
func (b *bench) measure(ctx context.Context, chosen []workload, runs int) (r results, failures error) {
	r = results{}
	for _, w := range chosen {
		for round := 0; round < runs && (round == 0 || !w.once); round++ {
			for turn := range w.entrants {
				e := w.entrants[(round+turn)%len(w.entrants)]
				name := fmt.Sprintf("%s, run %d, %s", w.name, round+1, e.title())
				trialCtx, cancel := context.WithTimeout(ctx, trialTimeout)
				f, err := w.measure(trialCtx, trial{b, w, e})
				err = errors.Join(err, trialCtx.Err())
				cancel()
				switch {
				case ctx.Err() != nil:
					return r, errors.Join(failures, context.Cause(ctx))
				case err != nil:
					log.Printf("%s FAILED: %v", name, err)
					failures = errors.Join(failures, fmt.Errorf("%s: %w", name, err))
				default:
					first := columns[slices.IndexFunc(columns, func(m metric) bool { _, ok := f[m]; return ok })]
					log.Printf("%s: %s %s", name, first, number(f[first]))
					r[row{w.name, e}] = append(r[row{w.name, e}], f)
				}
			}
		}
	}
	return r, failures
}
