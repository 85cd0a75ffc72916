package worker_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"maps"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

// connections can cut all that a worker has opened.
type connections struct {
	mu   sync.Mutex
	open []net.Conn
}

func (c *connections) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, conn net.Conn, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		c.open = append(c.open, conn)
	}
}

func (c *connections) cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.open {
		_ = conn.Close() // some are closed already
	}
}

func TestRotatedCredentialFilesAreReadAgain(t *testing.T) {
	t.Parallel()
	certificate, key := selfSigned(t)
	pair, err := tls.X509KeyPair(certificate, key)
	kafkatest.Must(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)
	config := &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots, ClientCAs: roots, ClientAuth: tls.RequireAndVerifyClientCert}
	brokers := securedBroker(t, certificate, key, config, "first")
	login := func(user, password string) []kgo.Opt {
		return []kgo.Opt{kgo.DialTLSConfig(config), kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism())}
	}
	cluster := kafkatest.Connect(t, brokers, login("app", "first")...)
	kafkatest.Eventually(t, "the login is known", func() bool { return cluster.Client.Ping(t.Context()) == nil })
	r := newRigOn(t, cluster, 1)

	// The configuration is read while every file holds what the cluster does not take.
	oldCertificate, oldKey := selfSigned(t)
	files := map[string]string{
		"TLS_CA_FILE": writeFile(t, oldCertificate), "TLS_CERT_FILE": writeFile(t, oldCertificate), "TLS_KEY_FILE": writeFile(t, oldKey),
		"SASL_USERNAME_FILE": writeFile(t, []byte("nobody")), "SASL_PASSWORD_FILE": writeFile(t, []byte("stale")),
	}
	variables := map[string]string{"BROKERS": strings.Join(brokers, ","), "QUEUE": r.cfg.Queue, "SASL_MECHANISM": "SCRAM-SHA-512"}
	maps.Copy(variables, files)
	fromEnv, err := worker.ConfigFromEnv(worker.WithEnvPrefix(kafkatest.Setenv(t, variables)))
	kafkatest.Must(t, err)
	var open connections
	r.cfg.KafkaOptions = append([]kgo.Opt{kgo.WithHooks(&open)}, fromEnv.KafkaOptions...)
	rotate := func(name string, content []byte) { kafkatest.Must(t, os.WriteFile(files[name], content, 0o600)) }
	rotate("TLS_CA_FILE", certificate)
	rotate("TLS_CERT_FILE", certificate)
	rotate("TLS_KEY_FILE", key)
	rotate("SASL_USERNAME_FILE", []byte("app\n"))
	rotate("SASL_PASSWORD_FILE", []byte("first\n"))
	var runs journal
	r.start(stepMux(runs.succeed))
	r.add("before", 1)
	r.drain()

	altered, err := cluster.Admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "app", Mechanism: kadm.ScramSha512, Iterations: 4096, Password: "second"}})
	kafkatest.Must(t, errors.Join(err, altered.Error()))
	r.Cluster = kafkatest.Connect(t, brokers, login("app", "second")...)
	kafkatest.Eventually(t, "the password has changed", func() bool { return r.Client.Ping(t.Context()) == nil })
	r.queue, err = shareq.NewQueue(r.Client, r.cfg.Queue)
	kafkatest.Must(t, err)
	rotate("SASL_PASSWORD_FILE", []byte("second\r\n"))
	open.cut()
	ids := r.add("after", 1, shareq.After(2*time.Second))
	r.drain()
	// The broker may give the job to a fetch that was waiting at the cut, which spends a delivery.
	if attempts := runs.of(ids[0]); len(attempts) != 1 {
		t.Errorf("the job started at attempts %v, want once", attempts)
	}
}
