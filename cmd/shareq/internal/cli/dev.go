package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/shareq-go/shareq/inspect"
)

type devJSON struct {
	Brokers string `json:"brokers"`
}

func (a *app) devCommand() *cobra.Command {
	var port int
	var dir string
	cmd := &cobra.Command{
		Use:   "dev [QUEUE...]",
		Short: "Run an embedded broker on loopback, for local work",
		Long: `Run an embedded broker on loopback, for local work, and set up the queues that are named.

It speaks Kafka's protocol but is not Kafka: it has no replicas, no logins, and
holds all its data in memory unless it is given a folder.`,
		Example: `  shareq dev mail
  shareq dev --port 19092 --data-dir .shareq`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, queues []string) error {
			if port < 0 || port > math.MaxUint16 {
				return usagef("--port %d is not between 0 and %d", port, math.MaxUint16)
			}
			return a.runDev(cmd.Context(), port, dir, queues)
		},
	}
	cmd.Flags().IntVar(&port, "port", 9092, "the port to listen on, or 0 for any free one")
	cmd.Flags().StringVar(&dir, "data-dir", "", "keep the data in this `folder`, and go on from what is there")
	return cmd
}

func (a *app) runDev(ctx context.Context, port int, dir string, queues []string) error {
	opts := []kfake.Opt{kfake.Ports(port)}
	if dir != "" {
		// The broker would make the folder, and the jobs in it, readable by everyone.
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return fmt.Errorf("--data-dir: %w", err)
		}
		opts = append(opts, kfake.DataDir(dir))
	}
	broker, err := kfake.NewCluster(opts...)
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("port %d is in use; choose another with --port", port)
	} else if err != nil {
		return fmt.Errorf("start the broker: %w", err)
	}
	defer broker.Close()
	for _, queue := range queues {
		in, err := inspect.New(inspect.Config{Brokers: broker.ListenAddrs(), Queue: queue})
		if err != nil {
			return usageError{err}
		}
		_, err = in.Setup(ctx, inspect.SetupOptions{})
		if in.Close(); err != nil {
			return err
		}
	}
	address := broker.ListenAddrs()[0]
	if a.json {
		if err := printJSON(&a.console, devJSON{address}); err != nil {
			return err
		}
	} else {
		a.notef("The broker is ready; Ctrl-C stops it. For workers and other commands:")
		a.printf("export SHAREQ_BROKERS=%s", address)
	}
	<-ctx.Done()
	return nil
}
