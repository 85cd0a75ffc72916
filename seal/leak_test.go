package seal_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/sqltest"
	"github.com/shareq-go/shareq/middleware"
	"github.com/shareq-go/shareq/middleware/tracing"
	"github.com/shareq-go/shareq/outbox"
	"github.com/shareq-go/shareq/step"
	"github.com/shareq-go/shareq/worker"
)

const secret = "MarkedSecretOfAdaLovelace0123456789"

// spellings returns a text as it is, and inside so many layers of base64 or hexadecimal, at each alignment.
func spellings(text string, layers int) []string {
	all := []string{text}
	for skip := 0; skip < 3 && layers > 0; skip++ {
		whole := []byte(text[skip : skip+(len(text)-skip)/3*3])
		for _, encoded := range []string{base64.StdEncoding.EncodeToString(whole), base64.URLEncoding.EncodeToString(whole), hex.EncodeToString(whole)} {
			all = append(all, spellings(encoded, layers-1)...)
		}
	}
	return all
}

func hasSecret(data []byte) bool {
	return slices.ContainsFunc(secretSpellings, func(spelling string) bool { return bytes.Contains(data, []byte(spelling)) })
}

var secretSpellings = slices.Compact(slices.Sorted(slices.Values(spellings(secret, 3))))

// leaks returns the topics that have the secret anywhere.
func (r *rig) leaks() (places []string) {
	for _, topic := range r.names.Topics() {
		var all []byte
		for _, record := range r.Records(topic.Name) {
			all = slices.Concat(all, record.Key, record.Value)
			for _, h := range record.Headers {
				all = append(append(all, h.Key...), h.Value...)
			}
		}
		if hasSecret(all) {
			places = append(places, strings.TrimPrefix(topic.Name, r.names.Queue))
		}
	}
	return places
}

// Without a seal, the same jobs show that the search finds the secret wherever it is.
func TestAMarkedSecretGoesThroughEveryFeatureAndIsNowhere(t *testing.T) {
	everywhere := []string{"", ".dlq", ".retry", ".timers", ".shareq-status", ".shareq-gates", "log", "traces"}
	for name, want := range map[string][]string{"sealed": nil, "plain": everywhere} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				if want != nil {
					r.queue, r.cfg.Seal, r.in = r.newQueue(), nil, r.inspector(nil)
				}
				spans := tracetest.NewSpanRecorder()
				r.mux.Use(tracing.Middleware(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))), middleware.Log(r.cfg.Logger))
				r.useEveryFeature()
				families, err := r.registry.Gather()
				must(t, err)
				got := r.leaks()
				for _, other := range [][2]string{
					{"metrics", fmt.Sprint(families)}, {"log", r.logged()}, {"traces", fmt.Sprint(tracetest.SpanStubsFromReadOnlySpans(spans.Ended()))},
				} {
					if hasSecret([]byte(other[1])) {
						got = append(got, other[0])
					}
				}
				if !slices.Equal(got, want) {
					t.Errorf("the secret is in %q, want %q", got, want)
				}
			})
		})
	}
}

// misbehave puts its arguments in all that a handler can say, and ends as the job's id asks.
func misbehave(ctx context.Context, j job) error {
	if err := errors.Join(j.SetResult(j.Args), j.Checkpoint(ctx, j.Args)); err != nil || j.Args != secret {
		return shareq.Permanent(fmt.Errorf("unexpected arguments, or: %w", err))
	}
	switch {
	case strings.HasPrefix(j.ID, "panics"):
		panic(j.Args)
	case strings.HasPrefix(j.ID, "fails"):
		return errors.New(j.Args)
	case j.ID == "expires":
		return shareq.RetryAfter(errors.New(j.Args), time.Hour)
	}
	return nil
}

func (r *rig) useEveryFeature() {
	ctx, status := r.t.Context(), shareq.WithStatus(time.Hour)
	length := func(s string) string { return fmt.Sprint(len(s)) }
	ruled := shareq.NewTask[string]("ruled", status, shareq.WithUnique(length, 0),
		shareq.WithRate("tokens", length, 1000, time.Second), shareq.WithCost("tokens", func(s string) int { return len(s) }))
	debounced := shareq.NewTask[string]("debounced", status, shareq.WithDebounce(length, time.Millisecond, time.Second))
	badKey := shareq.NewTask[string]("bad-key", status, shareq.WithConcurrency("key", func(s string) string { panic(s) }, 1))
	badBackoff := shareq.NewTask[string]("bad-backoff", status,
		shareq.WithRetry(shareq.RetryPolicy{MaxAttempts: 1, Backoff: func(_ int, err error) time.Duration { panic(err) }}))
	for _, task := range []shareq.Task[string]{tracked, limited, ruled, debounced, badKey, badBackoff} {
		task.Handle(r.mux, misbehave)
	}
	gathered.HandleMany(r.mux, shareq.Bulk{Size: 1}, func(ctx context.Context, jobs []job) error { return misbehave(ctx, jobs[0]) })
	flow.Handle(r.mux, func(ctx context.Context, j job) error {
		result, _ := step.Do(ctx, "do", func(context.Context) (string, error) { return j.Args, nil })
		failure := step.Run(ctx, "fail", func(context.Context) error { return shareq.Permanent(errors.New(result)) })
		sent, _ := approved.Wait(ctx, "by a producer", time.Hour)
		typed, _ := approved.Wait(ctx, "by an operator", time.Hour)
		results, err := step.Call[string](ctx, "call", tracked.Spec(sent).Then(tracked.Spec(typed)), tracked.Spec(result, shareq.ID("fails-child")))
		if len(results) == 0 {
			return err
		}
		return shareq.Permanent(errors.Join(j.SetResult(results[0]), failure, err))
	})
	must(r.t, tracked.Schedule(r.mux, "in-code", shareq.Every(time.Second), secret))
	r.cfg.Queue, r.cfg.Queues = "", []worker.Queue{{Name: r.names.Queue, Fair: true}}
	r.cfg.HandleDeadLetter = func(_ context.Context, letter shareq.DeadLetter) error {
		if letter.ID == "panics" {
			panic(letter.Error)
		}
		return errors.New(string(letter.Value))
	}
	r.start()

	spec := func(task shareq.Task[string], id string, opts ...shareq.EnqueueOption) shareq.Spec {
		return task.Spec(secret, append(opts, shareq.ID(id), shareq.Tenant("acme"))...)
	}
	r.send(
		spec(tracked, "first", shareq.After(time.Second)).Then(tracked.Spec(secret, shareq.ID("link"))), spec(tracked, "fails"), spec(tracked, "panics"),
		spec(tracked, "expires", shareq.Deadline(time.Now().Add(8*time.Second))), spec(limited, "limited"), spec(ruled, "ruled"), spec(debounced, "debounced"),
		spec(badKey, "bad-key"), spec(badBackoff, "fails-backoff"), spec(gathered, "gathered"), spec(gathered, "panics-in-bulk"),
		spec(flow, "flow"), approved.To("flow", secret, shareq.Tenant("acme")),
	)
	callback, err := r.queue.SendBatch(ctx, "batch", slices.Values([]shareq.Spec{spec(tracked, "member")}), tracked.Spec(secret))
	must(r.t, errors.Join(err, r.in.PutSchedule(ctx, "stored", shareq.Every(time.Second), tracked.Spec(secret, shareq.Tenant("zeta")))))
	r.await("flow", inspect.JobWaiting)
	must(r.t, r.in.Signal(ctx, "flow", "approved", []byte(`"`+secret+`"`)))
	runNow, err := r.in.RunScheduleNow(ctx, "stored")
	must(r.t, err)

	for _, id := range []string{"first", "link", "limited", "ruled", "debounced", "gathered", "member", callback, runNow} {
		if done := r.await(id, inspect.JobSucceeded); !hasSecret(done.Result) {
			r.t.Errorf("the result of %s is %s", id, done.Result)
		}
	}
	for _, id := range []string{"fails", "panics", "expires", "bad-key", "fails-backoff", "panics-in-bulk", "flow", "fails-child"} {
		if dead := r.await(id, inspect.JobDead); !strings.Contains(dead.Error, secret) && id != "expires" {
			r.t.Errorf("the error of %s is %q", id, dead.Error)
		}
	}
	for _, name := range []string{"in-code", "stored"} {
		kafkatest.Eventually(r.t, name+" has ticked", func() bool {
			schedule, _ := r.in.Schedule(ctx, name)
			tick, _ := r.in.Job(ctx, name+"@"+schedule.Last.Add(-2*time.Second).UTC().Format(time.RFC3339))
			return hasSecret(schedule.Value) && hasSecret(tick.Result)
		})
	}
	_, replayErr := r.in.Replay(ctx, inspect.Filter{IDs: []string{"fails"}}, inspect.ReplayOptions{})
	_, purgeErr := r.in.Purge(ctx, inspect.Filter{IDs: []string{"flow"}}, inspect.ChangeOptions{})
	must(r.t, errors.Join(replayErr, purgeErr))
	kafkatest.Eventually(r.t, "the replay has died", func() bool { return len(r.await("fails", inspect.JobDead).Attempts) >= 4 })
}

func TestAnOutboxRowIsSealedAndItsRelayNeedsNoKey(t *testing.T) {
	t.Parallel()
	db := sqltest.Open(t, outbox.PostgreSQL)
	r := newRig(t, kafkatest.Start(t))
	tracked.Handle(r.mux, misbehave)
	tx, err := db.BeginTx(t.Context(), nil)
	must(t, err)
	chain := tracked.Spec(secret, shareq.Tenant("acme")).Then(tracked.Spec(secret, shareq.ID("link")))
	_, err = db.Dialect.Add(t.Context(), tx, r.queue, chain)
	must(t, errors.Join(err, tx.Commit()))
	var row []byte
	must(t, db.QueryRowContext(t.Context(), "SELECT record FROM shareq_outbox").Scan(&row))

	ctx, stop := context.WithCancel(t.Context())
	relayed := make(chan error)
	go func() {
		relayed <- outbox.Relay(ctx, outbox.RelayConfig{Dialect: db.Dialect, DB: db.DB, Client: r.NewClient(kgo.ProducerLinger(0))})
	}()
	r.start()
	link := r.await("link", inspect.JobSucceeded)
	stop()
	must(t, <-relayed)
	if leaks := r.leaks(); hasSecret(row) || leaks != nil || !hasSecret(link.Result) {
		t.Errorf("the secret is in the row: %t, and in %q; the result is %s", hasSecret(row), leaks, link.Result)
	}
}
