package shareqtest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/shareqtest"
)

// A job fails for good, and succeeds when it is replayed.
func Example() {
	t := new(standIn) // your test's *testing.T
	defer t.end()

	var mended atomic.Bool
	sendEmail, mux := shareq.NewTask[string]("email.send"), shareq.NewMux()
	sendEmail.Handle(mux, func(_ context.Context, job shareq.Job[string]) error {
		if !mended.Load() {
			return shareq.Permanent(errors.New("no template"))
		}
		fmt.Println("sent to", job.Args)
		return nil
	})

	broker := shareqtest.Start(t)
	cfg := broker.Config("mail")
	broker.Work(cfg, mux)
	_, err := sendEmail.Enqueue(t.Context(), broker.Queue("mail"), "ada@example.com")
	if err := errors.Join(err, broker.Drain(t.Context(), cfg)); err != nil {
		t.Fatal(err)
	}
	fmt.Println(broker.DeadLetters(cfg)[0].Error)

	mended.Store(true)
	in, err := inspect.New(inspect.Config{Brokers: cfg.Brokers, KafkaOptions: cfg.KafkaOptions, Queue: "mail"})
	if err != nil {
		t.Fatal(err)
	}
	defer in.Close()
	_, err = in.Replay(t.Context(), inspect.Filter{All: true}, inspect.ReplayOptions{})
	if err := errors.Join(err, broker.Drain(t.Context(), cfg)); err != nil {
		t.Fatal(err)
	}
	// Output:
	// no template
	// sent to ada@example.com
}

// standIn is the test that an example does not have.
type standIn struct {
	testing.TB
	cleanUps []func()
}

func (*standIn) Helper()                  {}
func (*standIn) Context() context.Context { return context.Background() }
func (*standIn) Output() io.Writer        { return io.Discard }
func (*standIn) Error(args ...any)        { log.Fatal(args...) }
func (*standIn) Fatal(args ...any)        { log.Fatal(args...) }
func (s *standIn) Cleanup(f func())       { s.cleanUps = append(s.cleanUps, f) }

func (s *standIn) TempDir() string {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	s.Cleanup(func() { check(os.RemoveAll(dir)) })
	return dir
}

func (s *standIn) end() {
	for _, cleanUp := range slices.Backward(s.cleanUps) {
		cleanUp()
	}
}
