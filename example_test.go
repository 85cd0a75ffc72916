package shareq_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/wire"
)

type Email struct{ To string }

var SendEmail = shareq.NewTask[Email]("email.send")

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// connect stands in for the Kafka client that a service already has.
func connect() (kafka *kgo.Client, disconnect func()) {
	cluster := must(kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "mail", "mail.dlq")))
	kafka = must(kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...)))
	return kafka, func() { kafka.Close(); cluster.Close() }
}

func ExampleTask_Enqueue() {
	kafka, disconnect := connect()
	defer disconnect()
	queue := must(shareq.NewQueue(kafka, "mail"))

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	id, err := SendEmail.Enqueue(ctx, queue, Email{To: "ada@example.com"}, shareq.ID("welcome-17"), shareq.After(time.Hour))
	switch {
	case errors.Is(err, shareq.ErrEnqueueUnconfirmed):
		fmt.Println(id, "may or may not run")
	case err != nil:
		fmt.Println("not enqueued:", err)
	default:
		fmt.Println("enqueued", id)
	}
	// Output: enqueued welcome-17
}

func ExampleTask_EnqueueMany() {
	kafka, disconnect := connect()
	defer disconnect()
	queue := must(shareq.NewQueue(kafka, "mail"))

	emails := []Email{{To: "ada@example.com"}, {To: "bob@example.com"}}
	ids, err := SendEmail.EnqueueMany(context.Background(), queue, emails)
	if partial, ok := errors.AsType[*shareq.EnqueueError](err); ok {
		for i, err := range partial.Errs {
			fmt.Println(ids[i], err) // nil for those that were enqueued
		}
	}
	fmt.Println(len(ids), err)
	// Output: 2 <nil>
}

func ExampleTask_Record() {
	kafka, disconnect := connect()
	defer disconnect()
	queue := must(shareq.NewQueue(kafka, "mail"))

	noon := time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)
	record, _, err := SendEmail.Record(context.Background(), queue, Email{To: "ada@example.com"},
		shareq.ID("welcome-17"), shareq.Key("ada"), shareq.Header("tenant", "acme"), shareq.At(noon), shareq.Deadline(noon.Add(time.Hour)))
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Printf("%s %s %s\n", record.Topic, record.Key, record.Value)
	for _, h := range record.Headers {
		fmt.Printf("%s: %s\n", h.Key, h.Value)
	}
	// Output:
	// mail ada {"To":"ada@example.com"}
	// shareq-kind: email.send
	// shareq-id: welcome-17
	// tenant: acme
	// shareq-at: 2030-01-02T12:00:00Z
	// shareq-deadline: 2030-01-02T13:00:00Z
}

func ExampleWithEnqueueHook() {
	kafka, disconnect := connect()
	defer disconnect()
	queue := must(shareq.NewQueue(kafka, "mail", shareq.WithEnqueueHook(func(_ context.Context, record *kgo.Record) func(error) {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: "origin", Value: []byte("signup")})
		return func(err error) { fmt.Println("enqueued:", err == nil) }
	})))

	must(SendEmail.Enqueue(context.Background(), queue, Email{To: "ada@example.com"}))
	// Output: enqueued: true
}

func ExampleMux() {
	mux := shareq.NewMux()
	mux.Use(func(next shareq.Handler) shareq.Handler {
		return shareq.HandlerFunc(func(ctx context.Context, msg *shareq.Message) error {
			fmt.Printf("a job of kind %q\n", msg.Kind)
			return next.Handle(ctx, msg)
		})
	})
	SendEmail.Handle(mux, func(_ context.Context, job shareq.Job[Email]) error {
		fmt.Println("sending to", job.Args.To)
		return nil
	})
	shareq.NewTask[[]byte](shareq.NoKind).Handle(mux, func(_ context.Context, job shareq.Job[[]byte]) error {
		fmt.Printf("a plain record: %s\n", job.Args)
		return nil
	})

	// A worker does this for each job.
	_ = mux.Handle(context.Background(), &shareq.Message{Kind: "email.send", Value: []byte(`{"To":"ada@example.com"}`)})
	_ = mux.Handle(context.Background(), &shareq.Message{Value: []byte("hello")})
	// Output:
	// a job of kind "email.send"
	// sending to ada@example.com
	// a job of kind ""
	// a plain record: hello
}

func ExampleWithCodec() {
	greet := shareq.NewTask[*wrapperspb.StringValue]("greet", shareq.WithCodec(proto.Marshal, proto.Unmarshal))

	value := must(proto.Marshal(wrapperspb.String("hello")))
	fmt.Println(must(greet.Decode(&shareq.Message{Value: value})).GetValue())
	// Output: hello
}

// giveUpOnAJob stands in for a worker.
func giveUpOnAJob(kafka *kgo.Client) {
	record, _, _ := SendEmail.Record(context.Background(), must(shareq.NewQueue(kafka, "mail")), Email{To: "ada@example"})
	letter := wire.Letter{Job: must(wire.ParseJob(record)), Reason: "permanent", Error: "bad address"}
	must(kafka.ProduceSync(context.Background(), letter.Record("mail.dlq")).First())
}

func ExampleReadDeadLetters() {
	kafka, disconnect := connect()
	defer disconnect()
	giveUpOnAJob(kafka)

	for letter, err := range shareq.ReadDeadLetters(context.Background(), kafka, "mail.dlq") {
		if err != nil {
			fmt.Println(err)
			continue
		}
		email := must(SendEmail.Decode(&letter.Message))
		fmt.Printf("%s: %s (%s)\n", email.To, letter.Error, letter.Reason)
	}
	// Output: ada@example: bad address (permanent)
}

func ExampleParseDeadLetter() {
	kafka, disconnect := connect()
	defer disconnect()
	giveUpOnAJob(kafka)

	kafka.AddConsumeTopics("mail.dlq")
	for record := range kafka.PollFetches(context.Background()).RecordsAll() {
		letter := must(shareq.ParseDeadLetter(record))
		fmt.Println(letter.Kind, letter.Reason)
	}
	// Output: email.send permanent
}
