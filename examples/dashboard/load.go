package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
)

var (
	queueNames = []string{"mail", "billing", "media", "exports"}
	tenants    = []string{"acme", "globex", "initech"}
)

func setUpQueues(ctx context.Context, brokers []string) error {
	for _, name := range queueNames {
		in, err := inspect.New(inspect.Config{Brokers: brokers, Queue: name})
		if err != nil {
			return err
		}
		_, err = in.Setup(ctx, inspect.SetupOptions{Partitions: 2})
		if err == nil && name == "mail" {
			err = favour(ctx, in, "acme")
		}
		in.Close()
		if err != nil {
			return err
		}
	}
	return misconfigure(ctx, brokers)
}

// favour does what an application would when a tenant buys a larger plan.
func favour(ctx context.Context, mail *inspect.Inspector, tenant string) error {
	ctx = inspect.WithUser(ctx, "plans")
	summary := sendEmail.Spec(email{"admin@example.com", "summary"}, shareq.Tenant(tenant))
	return errors.Join(mail.SetWeight(ctx, tenant, 3), mail.PutSchedule(ctx, "summary/"+tenant, shareq.Cron("0 9 * * 1", time.UTC), summary))
}

// misconfigure leaves the doctor something to fix.
func misconfigure(ctx context.Context, brokers []string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...))
	if err != nil {
		return err
	}
	defer client.Close()
	_, err = kadm.NewClient(client).AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "retention.ms", Value: new("3600000")}}, "exports.dlq")
	return err
}

const ticksPerSecond = 4

// enqueueSampleJobs goes on until ctx ends.
func enqueueSampleJobs(ctx context.Context, brokers []string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...))
	if err != nil {
		return err
	}
	defer client.Close()
	queues := map[string]*shareq.Queue{}
	for _, name := range queueNames {
		if queues[name], err = shareq.NewQueue(client, name); err != nil {
			return err
		}
	}
	ticks := time.Tick(time.Second / ticksPerSecond)
	for tick := 0; ; tick++ {
		for name, jobs := range jobsAt(tick) {
			if _, err := queues[name].Send(ctx, jobs...); err != nil {
				return err
			}
		}
		if tick%(40*ticksPerSecond) == 0 {
			if err := sendAlbum(ctx, queues["media"], fmt.Sprint("album-", 101+tick/(40*ticksPerSecond))); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
	}
}

// jobsAt returns one tick's jobs, by queue.
func jobsAt(tick int) map[string][]shareq.Spec {
	jobs := map[string][]shareq.Spec{}
	tenant := tenants[rand.N(len(tenants))]
	ofTenant := shareq.Tenant(tenant)
	for range int(13 + 9*math.Sin(float64(tick)/30)) { // waves, whose crests are more than the workers can take
		jobs["mail"] = append(jobs["mail"], sendEmail.Spec(email{fmt.Sprintf("user%d@example.com", rand.N(9000)), "welcome"}, ofTenant))
	}
	for i := range 1 + rand.N(3) {
		jobs["billing"] = append(jobs["billing"], chargeCard.Spec(charge{10_000 + 3*tick + i, 500 + rand.N(20_000), "0000 1111 2222 3333"}, ofTenant))
	}
	if tick%(2*ticksPerSecond) == 0 {
		later := shareq.After(time.Minute + rand.N(time.Hour))
		jobs["mail"] = append(jobs["mail"], sendEmail.Spec(email{fmt.Sprintf("user%d@example.com", rand.N(9000)), "reminder"}, ofTenant, later))
		jobs["exports"] = append(jobs["exports"], buildReport.Spec(report{tenant, 10}, ofTenant))
	}
	if tick == 0 {
		jobs["billing"] = append(jobs["billing"], fulfil.Spec(order{17}, shareq.ID("order-17"), ofTenant))
		for i := range 12 { // the first of these hangs, and keeps the others at their gate
			jobs["media"] = append(jobs["media"], transcode.Spec(video{Channel: "cooking", File: fmt.Sprintf("episode-%02d.mov", i+1)}))
		}
	}
	if tick%(60*ticksPerSecond) == 0 {
		for i := range 14 {
			busy := tenants[i%3%2]
			jobs["billing"] = append(jobs["billing"], buildReport.Spec(report{busy, 40 + rand.N(40)}, shareq.Tenant(busy)))
		}
	}
	return jobs
}

func sendAlbum(ctx context.Context, media *shareq.Queue, album string) error {
	var photos []shareq.Spec
	for i := range 200 + rand.N(100) {
		photos = append(photos, resizeImage.Spec(image{fmt.Sprintf("%s/%03d.jpg", album, i)}))
	}
	_, err := media.SendBatch(ctx, album, slices.Values(photos), publish.Spec(image{album}))
	return err
}
