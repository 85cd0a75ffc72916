// Command asynq is an Asynq worker.
package main

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"

	"github.com/shareq-go/shareq/bench/internal/asynqconfig"
	"github.com/shareq-go/shareq/bench/internal/job"
	"github.com/shareq-go/shareq/bench/internal/probe"
)

func main() {
	p := probe.New()
	mux := asynq.NewServeMux()
	mux.HandleFunc(job.Kind, func(_ context.Context, task *asynq.Task) error {
		var args job.Args
		probe.Check(json.Unmarshal(task.Payload(), &args))
		p.Work(args)
		return nil
	})
	probe.Check(asynq.NewServer(asynqconfig.Redis(p.Address), asynqconfig.Server(p.Slots)).Start(mux))

	// The script that completes a task adds to this key. Asynq's inspector reads it too, but at a far higher cost.
	client := redis.NewClient(&redis.Options{Addr: p.Address})
	p.Serve(func() int64 {
		processed, err := client.Get(context.Background(), "asynq:{default}:processed").Int64()
		if !errors.Is(err, redis.Nil) {
			probe.Check(err)
		}
		return processed
	})
}
