package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/mail"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/middleware"
	"github.com/shareq-go/shareq/step"
)

type email struct {
	Tenant string `json:"tenant"`
	To     string `json:"to"`
}

type report struct {
	Tenant string `json:"tenant"`
	Pages  int    `json:"pages"`
}

type opening struct {
	MailID string `json:"mail_id"`
}

var (
	recordOpening = shareq.NewTask[opening]("email.opened")
	sendEmail     = shareq.NewTask[email]("email.send", shareq.WithRate("mail server", func(e email) string { return e.Tenant }, 40, time.Second))
	welcome       = shareq.NewTask[email]("user.welcome", shareq.WithSteps(time.Hour))
	buildReport   = shareq.NewTask[report]("report.build", shareq.WithRetry(shareq.RetryPolicy{MaxAttempts: 3}),
		shareq.WithConcurrency("reports", func(r report) string { return r.Tenant }, 2))
)

func newMux(logger *slog.Logger) *shareq.Mux {
	mux := shareq.NewMux()
	mux.Use(middleware.Log(logger))
	sendEmail.Handle(mux, send, middleware.Timeout(30*time.Second), middleware.SkipDone(middleware.NewMemoryStore(100_000), logger))
	buildReport.Handle(mux, build, middleware.Timeout(time.Hour))
	welcome.Handle(mux, greet, middleware.Timeout(30*time.Second))
	recordOpening.HandleMany(mux, shareq.Bulk{Size: 100, Wait: 2 * time.Second}, record, middleware.Timeout(30*time.Second))
	return mux
}

// send pretends to use a mail server that is sometimes busy.
func send(ctx context.Context, job shareq.Job[email]) error {
	if _, err := mail.ParseAddress(job.Args.To); err != nil {
		return shareq.Permanent(fmt.Errorf("the recipient: %w", err))
	}
	if err := pause(ctx, rand.N(80*time.Millisecond)); err != nil {
		return err
	}
	if rand.N(10) == 0 {
		return errors.New("the mail server is busy")
	}
	return nil
}

// greet pretends to open an account, and has a mail sent a little later.
func greet(ctx context.Context, job shareq.Job[email]) error {
	if err := step.Run(ctx, "open account", func(ctx context.Context) error { return pause(ctx, 20*time.Millisecond) }); err != nil {
		return err
	}
	if err := step.Sleep(ctx, "settle in", 5*time.Second); err != nil {
		return err
	}
	_, err := step.Call[struct{}](ctx, "mail", sendEmail.Spec(job.Args))
	return err
}

// build pretends to render each page.
func build(ctx context.Context, job shareq.Job[report]) error {
	return pause(ctx, time.Duration(job.Args.Pages)*100*time.Millisecond)
}

// record pretends to insert all valid rows with one statement.
func record(ctx context.Context, jobs []shareq.Job[opening]) error {
	inserted := pause(ctx, 20*time.Millisecond)
	errs := make(shareq.JobErrors, len(jobs))
	for i, job := range jobs {
		if errs[i] = inserted; job.Args.MailID == "" {
			errs[i] = shareq.Permanent(errors.New("the opening names no mail"))
		}
	}
	return errs
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
