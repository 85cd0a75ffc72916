// Package asynqconfig holds Asynq's settings, for producers and workers alike.
package asynqconfig

import (
	"time"

	"github.com/hibiken/asynq"
)

// Redis has a connection for every slot or caller.
func Redis(address string) asynq.RedisClientOpt {
	return asynq.RedisClientOpt{Addr: address, PoolSize: 128}
}

// Server polls an empty queue every millisecond instead of every second.
func Server(slots int) asynq.Config {
	return asynq.Config{Concurrency: slots, TaskCheckInterval: time.Millisecond, LogLevel: asynq.ErrorLevel}
}
