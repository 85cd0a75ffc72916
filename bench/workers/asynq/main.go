// Command asynq is an Asynq worker.
package main

import (
	"context"
	"encoding/json"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"

	"github.com/shareq-go/shareq/bench/internal/asynqconfig"
	"github.com/shareq-go/shareq/bench/internal/job"
	"github.com/shareq-go/shareq/bench/internal/probe"
)

func main() {
	p := probe.New()
	mux := asynq.NewServeMux()
	mux.HandleFunc(job.Kind, func(ctx context.Context, task *asynq.Task) error {
		var args job.Args
		probe.Check(json.Unmarshal(task.Payload(), &args))
		retries, _ := asynq.GetRetryCount(ctx)
		return p.Attempt(args, retries+1)
	})
	probe.Check(asynq.NewServer(asynqconfig.Redis(p.Address), asynqconfig.Server(p.Slots)).Start(mux))

	// The scripts that end an attempt add to these keys. Asynq's inspector reads them too, but at a far higher cost.
	client := redis.NewClient(&redis.Options{Addr: p.Address})
	p.Serve(func() int64 {
		var attempts struct {
			All    int64 `redis:"asynq:{default}:processed"`
			Failed int64 `redis:"asynq:{default}:failed"`
		}
		probe.Check(client.MGet(context.Background(), "asynq:{default}:processed", "asynq:{default}:failed").Scan(&attempts))
		return attempts.All - attempts.Failed
	})
}
