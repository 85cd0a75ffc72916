package main

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/web"
	"github.com/shareq-go/shareq/worker"
)

// startSASLSSL returns an embedded broker that wants TLS and the login "app", and a file with its certificate.
func startSASLSSL(t *testing.T) (address, caFile string) {
	lender := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1
	lender.Close()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.TLS(&tls.Config{Certificates: lender.TLS.Certificates}),
		kfake.EnableSASL(), kfake.Superuser("PLAIN", "app", password))
	must(t, err)
	t.Cleanup(broker.Close)
	return broker.ListenAddrs()[0], writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}))
}

func TestASchemeInAVariableOrFlagMeansWhatItSays(t *testing.T) {
	t.Parallel()
	address, caFile := startSASLSSL(t)
	anonymous := shell{t: t}.with("SHAREQ_QUEUE=mail", "SSL_CERT_FILE="+caFile, "SHAREQ_BROKERS=SASL_SSL://"+address)
	s := anonymous.with("SHAREQ_SASL_MECHANISM=plain", "SHAREQ_SASL_USERNAME=app", "SHAREQ_SASL_PASSWORD="+password)
	s.run("setup", "--partitions", "1")
	s.with("SHAREQ_TLS=false").run("enqueue", "mail", "raw")
	for _, brokers := range []string{" ssl://" + address, "sasl-ssl://" + address + ", " + address, address + " kafka+ssl://" + address} {
		s.run("jobs", "--brokers", brokers)
	}
	s.expect(2, "mixes the schemes PLAINTEXT and SASL_SSL", "stats", "--brokers", "PLAINTEXT://"+address+",SASL_SSL://"+address)
	s.expect(2, "does not say whether to use TLS", "stats", "--brokers", "EXTERNAL://"+address)
	for _, args := range [][]string{{"stats"}, {"enqueue", "mail", "raw"}, {"web", "--listen", "127.0.0.1:0"}} {
		anonymous.expect(2, "SASL_SSL needs a login; set SHAREQ_SASL_MECHANISM", args...)
	}
}

// untrusted is what a client says that has dialed the test's broker with TLS, and only such a client.
const untrusted = "certificate signed by unknown authority"

func TestASchemeInAConfigMeansWhatItSays(t *testing.T) {
	t.Parallel()
	address, _ := startSASLSSL(t)
	login := kgo.SASL(plain.Auth{User: "app", Pass: password}.AsMechanism())
	plainDialer := kgo.Dialer(new(net.Dialer).DialContext)
	for name, connect := range map[string]func(context.Context, []string, []kgo.Opt) error{
		"worker": runWorker, "inspector": readStats, "web": readOverview,
	} {
		for _, c := range []struct {
			brokers []string
			opts    []kgo.Opt
			want    string
		}{
			{[]string{"SASL_SSL://" + address}, []kgo.Opt{login}, untrusted},
			{[]string{"ssl://" + address}, []kgo.Opt{plainDialer}, untrusted},
			{[]string{"SASL_SSL://" + address}, nil, "SASL_SSL needs a login"},
			{[]string{"SSL://" + address, "PLAINTEXT://" + address}, nil, "mixes the schemes"},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				if err := connect(t.Context(), c.brokers, c.opts); err == nil || !strings.Contains(err.Error(), c.want) {
					t.Errorf("%q gives the error %.600v, want %q", c.brokers, err, c.want)
				}
			})
		}
	}
}

func TestOptionsThatAreAppendedToTheVariablesKeepTheirTLS(t *testing.T) {
	address, caFile := startSASLSSL(t)
	t.Setenv("SHAREQ_BROKERS", "SASL_SSL://"+address)
	t.Setenv("SHAREQ_QUEUE", "mail")
	t.Setenv("SHAREQ_TLS_CA_FILE", caFile)
	cfg, err := worker.ConfigFromEnv()
	must(t, err)
	opts := append(slices.Clone(cfg.KafkaOptions), kgo.SASL(plain.Auth{User: "app", Pass: password}.AsMechanism()), kgo.Dialer(new(net.Dialer).DialContext))
	in, err := inspect.New(inspect.Config{Brokers: cfg.Brokers, KafkaOptions: opts, Queue: cfg.Queue})
	must(t, err)
	defer in.Close()
	_, err = in.Setup(t.Context(), inspect.SetupOptions{DryRun: true})
	must(t, err)
}

func runWorker(ctx context.Context, brokers []string, opts []kgo.Opt) error {
	mux := shareq.NewMux()
	rawTask.Handle(mux, func(context.Context, shareq.Job[[]byte]) error { return nil })
	w, err := worker.New(worker.Config{Brokers: brokers, KafkaOptions: opts, Queue: "mail"}, mux)
	if err != nil {
		return err
	}
	return w.Run(ctx)
}

func readStats(ctx context.Context, brokers []string, opts []kgo.Opt) error {
	in, err := inspect.New(inspect.Config{Brokers: brokers, KafkaOptions: opts, Queue: "mail"})
	if err != nil {
		return err
	}
	defer in.Close()
	_, err = in.Stats(ctx)
	return err
}

// readOverview returns the page as an error.
func readOverview(ctx context.Context, brokers []string, opts []kgo.Opt) error {
	anyone := func(*http.Request) (web.User, error) { return web.User{}, nil }
	ui, err := web.New(web.Config{Brokers: brokers, KafkaOptions: opts, Authorize: anyone})
	if err != nil {
		return err
	}
	defer ui.Close()
	page := httptest.NewRecorder()
	ui.ServeHTTP(page, httptest.NewRequestWithContext(ctx, http.MethodGet, "/jobs?queue=mail", nil))
	return errors.New(page.Body.String())
}
