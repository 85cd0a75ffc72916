// Package asynqconfig holds Asynq's settings, for producers and workers alike.
package asynqconfig

import (
	"time"

	"github.com/hibiken/asynq"

	"github.com/shareq-go/shareq/bench/internal/job"
)

// Redis has a connection for every slot or caller.
func Redis(address string) asynq.RedisClientOpt {
	return asynq.RedisClientOpt{Addr: address, PoolSize: 128}
}

// Server polls an empty queue every millisecond instead of every second, and looks
// for due jobs every 50 ms instead of every five seconds.
func Server(slots int) asynq.Config {
	return asynq.Config{
		Concurrency: slots, TaskCheckInterval: time.Millisecond, DelayedTaskCheckInterval: 50 * time.Millisecond, LogLevel: asynq.ErrorLevel,
		RetryDelayFunc: func(int, error, *asynq.Task) time.Duration { return job.Backoff },
	}
}
