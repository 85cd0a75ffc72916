package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shareq-go/shareq/web"
)

func (a *app) webCommand() *cobra.Command {
	var address, passwordFile string
	var access webAccess
	var origins []string
	cmd := &cobra.Command{
		Use:   "web [QUEUE...]",
		Short: "Serve the web interface",
		Long: `Serve the web interface, for the queues that are named or else for all that the cluster has.

It prints an address with a random token, and admits no one without that. With
--password-file the browser asks for a name and the password instead; any name will
do, and is logged with each change. An address that is not loopback needs the
password, and a proxy with TLS in front of it.`,
		Example: `  shareq web
  shareq web --listen :8080 --password-file /run/secrets/shareq-web --host jobs.example.com`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := readWebTarget(cmd.Flags(), args)
			if err != nil {
				return err
			}
			cfg.TrustedOrigins = origins
			if passwordFile != "" {
				if access.password, err = readPassword(passwordFile); err != nil {
					return usagef("--password-file: %w", err)
				}
			}
			return a.serveWeb(cmd.Context(), cfg, access, strings.TrimSpace(address))
		},
	}
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:8080", "the `ADDRESS` to serve on")
	cmd.Flags().Var(parsedFlag(&passwordFile, parseName), "password-file", "a `FILE` with the password, of at least 12 characters")
	cmd.Flags().Var(listFlag(&access.hosts), "host", "a host `NAME` by which browsers reach it, besides localhost and IP addresses; may be repeated")
	cmd.Flags().Var(listFlag(&origins), "trusted-origin", "an `ORIGIN` such as http://jobs.example.com from which changes may come, behind a proxy that rewrites Host; may be repeated")
	cmd.Flags().BoolVar(&access.readOnly, "read-only", false, "let no one make changes")
	return cmd
}

func readWebTarget(flags *pflag.FlagSet, args []string) (cfg web.Config, err error) {
	v, connection, err := readConnection(flags)
	if err != nil {
		return cfg, usageError{err}
	}
	cfg.Brokers, cfg.KafkaOptions, cfg.Seal = connection.Brokers, connection.KafkaOptions, connection.Seal
	if named := namedQueues(flags); len(args) == 0 && v.Queue != "" {
		args = []string{v.Queue}
	} else if len(args) == 0 && len(named) == len(v.Queues) { // a pattern may stand for any queue
		args = named
	}
	if len(args) == 0 && (v.DeadLetterTopic != "" || flags.Changed("group") || flags.Changed("disable-timers")) {
		return cfg, usagef("a dead-letter topic, --group and --disable-timers describe a queue; name it")
	}
	for _, name := range args {
		if name = strings.TrimSpace(name); name == "" {
			return cfg, usagef("a queue's name is empty")
		}
		queue, err := readTarget(flags, name)
		if err != nil {
			return cfg, err
		}
		queue.Brokers, queue.KafkaOptions = nil, nil
		cfg.Queues = append(cfg.Queues, queue)
	}
	return cfg, nil
}

func (a *app) serveWeb(ctx context.Context, cfg web.Config, access webAccess, address string) error {
	bind, err := net.ResolveTCPAddr("tcp", address)
	if err != nil || address == "" {
		return usagef("--listen: %.80q is not an address with a port, such as 127.0.0.1:8080", address)
	}
	if !bind.IP.IsLoopback() && access.password == "" {
		return usagef("--listen %s is open to other machines, so it needs --password-file", address)
	}
	if host, _, _ := net.SplitHostPort(address); host != "" {
		access.hosts = append(access.hosts, host)
	}
	path := "/"
	if access.password == "" {
		access.token = rand.Text()
		path += access.token + "/"
	}
	cfg.Authorize, cfg.Logger = access.authorize, slog.New(slog.NewTextHandler(a.log, nil))
	ui, err := web.New(cfg)
	if err != nil {
		return usageError{err}
	}
	defer ui.Close()
	listener, err := net.ListenTCP("tcp", bind)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	defer collectOften()()
	server := &http.Server{Handler: access.guard(ui), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	for _, queue := range cfg.Queues {
		a.notef("Showing the queue %q, which the arguments or the variables name.", queue.Queue)
	}
	a.notef("Serving http://%s%s", listener.Addr(), path)
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
