// Dashboard shows the web interface on an embedded broker, with made-up work that keeps it busy.
// It needs nothing else, and leaves nothing behind.
package main

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/web"
)

func main() {
	port := flag.Int("port", 8080, "the port to serve on; 0 for any that is free")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if err := run(ctx, *port, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "dashboard:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, port int, out io.Writer) error {
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return fmt.Errorf("%w; choose another port with -port", err)
	}
	defer listener.Close()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1))
	if err != nil {
		return err
	}
	defer broker.Close()
	if err := setUpQueues(ctx, broker.ListenAddrs()); err != nil {
		return err
	}

	token := rand.Text()
	ui, err := web.New(web.Config{
		Brokers:   broker.ListenAddrs(),
		Authorize: byToken(token),
		Redact:    hideCards,
		Logger:    slog.New(slog.NewTextHandler(out, nil)),
	})
	if err != nil {
		return err
	}
	defer ui.Close()
	server := &http.Server{Handler: ui, ReadHeaderTimeout: 10 * time.Second}
	fmt.Fprintf(out, "Open http://%s/%s/ and press Ctrl-C when you have seen enough.\n", listener.Addr(), token)

	parts, running := errgroup.WithContext(ctx)
	defer context.AfterFunc(running, func() { server.Close() })()
	parts.Go(func() error { return server.Serve(listener) })
	parts.Go(func() error { return enqueueSampleJobs(running, broker.ListenAddrs()) })
	for range 2 {
		parts.Go(func() error { return work(running, broker.ListenAddrs()) })
	}
	if err := parts.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// byToken admits those whose path begins with the token. A real program returns the user of the request's session.
func byToken(token string) func(*http.Request) (web.User, error) {
	return func(r *http.Request) (web.User, error) {
		given, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		if subtle.ConstantTimeCompare([]byte(given), []byte(token)) == 0 {
			return web.User{}, errors.New("wrong token")
		}
		return web.User{Name: "visitor", CanChange: true}, nil
	}
}

func hideCards(_ web.User, p *web.Payload) {
	p.Args = cardNumber.ReplaceAll(p.Args, []byte(`"card":"(hidden)"`))
}
