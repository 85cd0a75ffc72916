// Command shareq sets up, feeds, watches and fixes job queues on Kafka share groups.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/shareq-go/shareq/cmd/shareq/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // the first signal ends the work cleanly, and the second at once
	os.Exit(cli.Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
