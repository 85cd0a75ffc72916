package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/step"
	"github.com/shareq-go/shareq/worker"
)

type email struct {
	To       string `json:"to"`
	Template string `json:"template"`
}

type charge struct {
	Order int    `json:"order"`
	Cents int    `json:"cents"`
	Card  string `json:"card"`
}

var cardNumber = regexp.MustCompile(`"card":"[^"]*"`)

type report struct {
	Tenant string `json:"tenant"`
	Rows   int    `json:"rows"`
}

type order struct {
	Number int `json:"number"`
}

type image struct {
	File string `json:"file"`
}

type video struct {
	Channel string `json:"channel"`
	File    string `json:"file"`
}

var (
	tracked = shareq.WithStatus(time.Hour)
	retried = shareq.WithRetry(shareq.RetryPolicy{MaxAttempts: 3, Backoff: shareq.Exponential(5*time.Second, time.Minute)})

	sendEmail   = shareq.NewTask[email]("email.send", retried)
	chargeCard  = shareq.NewTask[charge]("card.charge", tracked, retried)
	buildReport = shareq.NewTask[report]("report.build", tracked, shareq.WithConcurrency("reports", func(r report) string { return r.Tenant }, 2))
	resizeImage = shareq.NewTask[image]("image.resize")
	transcode   = shareq.NewTask[video]("video.transcode", shareq.WithConcurrency("channels", func(v video) string { return v.Channel }, 1))
	publish     = shareq.NewTask[image]("album.publish", tracked)
	fulfil      = shareq.NewTask[order]("order.fulfil", shareq.WithSteps(time.Hour))
	shipped     = step.NewSignal[string]("shipped")
)

// work runs one worker for each queue but exports, which shows what a queue without one looks like.
func work(ctx context.Context, brokers []string) error {
	mail, billing, media := shareq.NewMux(), shareq.NewMux(), shareq.NewMux()
	sendEmail.Handle(mail, func(ctx context.Context, _ shareq.Job[email]) error { return pretend(ctx, 300*time.Millisecond) })
	chargeCard.Handle(billing, handleCharge)
	fulfil.Handle(billing, handleOrder)
	buildReport.Handle(billing, handleReport)
	resizeImage.Handle(media, handleImage)
	transcode.Handle(media, func(ctx context.Context, _ shareq.Job[video]) error { return pretend(ctx, 24*time.Hour) })
	publish.Handle(media, func(ctx context.Context, _ shareq.Job[image]) error { return pretend(ctx, time.Second) })
	err := errors.Join(
		sendEmail.Schedule(mail, "daily-digest", shareq.Cron("0 7 * * *", time.UTC), email{To: "team@example.com", Template: "digest"}),
		buildReport.Schedule(billing, "revenue", shareq.Every(time.Minute), report{Tenant: "finance", Rows: 40}),
	)
	if err != nil {
		return err
	}
	workers, ctx := errgroup.WithContext(ctx)
	for queue, mux := range map[string]*shareq.Mux{"mail": mail, "billing": billing, "media": media} {
		workers.Go(func() error {
			w, err := worker.New(worker.Config{
				Brokers: brokers, Queues: []worker.Queue{{Name: queue, Fair: queue == "mail"}},
				DeadLetterTopic: queue + ".dlq", Concurrency: 12, ShutdownTimeout: time.Second, Logger: slog.New(slog.DiscardHandler),
			}, mux)
			if err != nil {
				return err
			}
			return w.Run(ctx)
		})
	}
	return workers.Wait()
}

func handleCharge(ctx context.Context, job shareq.Job[charge]) error {
	if err := pretend(ctx, 400*time.Millisecond); err != nil {
		return err
	}
	switch order := job.Args.Order; {
	case order%29 == 0:
		return shareq.Permanent(fmt.Errorf("order %d: the card was declined", order))
	case order%71 == 0:
		return fmt.Errorf("dial tcp 192.0.2.%d:443: i/o timeout", order%250)
	case order%9 == 0 && job.Attempt < 3:
		return errors.New("payment gateway: HTTP 503 Service Unavailable")
	}
	return job.SetResult(map[string]string{"receipt": fmt.Sprintf("R-%d", job.Args.Order)})
}

// handleOrder ends up waiting for a signal, which a visitor can send from the job's page.
func handleOrder(ctx context.Context, job shareq.Job[order]) error {
	_, err := step.Do(ctx, "reserve", func(ctx context.Context) (string, error) { return "aisle 7", pretend(ctx, 300*time.Millisecond) })
	if err != nil {
		return err
	}
	if _, err := step.Call[map[string]string](ctx, "charge", chargeCard.Spec(charge{job.Args.Number, 4200, "0000 1111 2222 3333"})); err != nil {
		return err
	}
	carrier, err := shipped.Wait(ctx, "shipping", 72*time.Hour)
	return errors.Join(err, job.SetResult(carrier))
}

func handleImage(ctx context.Context, job shareq.Job[image]) error {
	if strings.HasSuffix(job.Args.File, "13.jpg") {
		return shareq.Permanent(fmt.Errorf("%s: the file is cut short", job.Args.File))
	}
	return pretend(ctx, 3*time.Second)
}

func handleReport(ctx context.Context, job shareq.Job[report]) error {
	for row := range job.Args.Rows {
		if err := pretend(ctx, 200*time.Millisecond); err != nil {
			return err
		}
		job.SetProgress(row+1, job.Args.Rows)
	}
	return job.SetResult(map[string]string{"file": "reports/" + job.Args.Tenant + ".csv"})
}

// pretend takes about as long as work would.
func pretend(ctx context.Context, typical time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(typical/2 + rand.N(typical)):
		return nil
	}
}
