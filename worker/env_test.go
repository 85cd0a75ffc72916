package worker_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

func setenv(t *testing.T, variables ...string) {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

func writeFile(t *testing.T, content []byte) string {
	name := filepath.Join(t.TempDir(), "file")
	kafkatest.Must(t, os.WriteFile(name, content, 0o600))
	return name
}

func TestVariablesAsPeopleTypeThem(t *testing.T) {
	setenv(t, "SHAREQ_BROKERS= a:1 , PLAINTEXT://b:2,,c [::1]:4\r", "SHAREQ_QUEUE=mail\r", "SHAREQ_GROUP= ", "SHAREQ_CONCURRENCY= 7 ",
		"SHAREQ_DEAD_LETTER_TOPIC=mail.dlq", "SHAREQ_MAX_ATTEMPTS=3", "SHAREQ_SHUTDOWN_TIMEOUT=1M 30S", "SHAREQ_LEASE=20s",
		"SHAREQ_START_AT_LATEST=Yes", "SHAREQ_DISABLE_TIMERS=ON", "SHAREQ_DELIVERY_LIMIT=4", "REPORTS_QUEUE=reports")
	brokers := []string{"a:1", "b:2", "c:9092", "[::1]:4"}

	got, err := worker.ConfigFromEnv()
	kafkatest.Must(t, err)
	if diff := cmp.Diff(worker.Config{
		Brokers: brokers, Queue: "mail", Concurrency: 7, DeadLetterTopic: "mail.dlq", Retry: shareq.RetryPolicy{MaxAttempts: 3},
		ShutdownTimeout: 90 * time.Second, Lease: 20 * time.Second, StartAtLatest: true, DisableTimers: true, DeliveryLimit: 4,
	}, got); diff != "" {
		t.Error(diff)
	}

	got, err = worker.ConfigFromEnv(worker.WithEnvPrefix("REPORTS"))
	kafkatest.Must(t, err)
	if diff := cmp.Diff(worker.Config{Brokers: brokers, Queue: "reports"}, got); diff != "" {
		t.Error("a second worker shares only the connection:", diff)
	}
}

func TestAMemoryBudgetAsPeopleTypeIt(t *testing.T) {
	t.Setenv("SHAREQ_BROKERS", "127.0.0.1")
	t.Setenv("SHAREQ_QUEUE", "mail")
	for text, want := range map[string]int{
		"67108864": 64 << 20, " 64MiB ": 64 << 20, "64 mib": 64 << 20, "64Mi": 64 << 20, "64MB": 64e6, "64m": 64e6, "0.5GiB": 1 << 29, "8192 KiB": 8 << 20,
		"64": 0, "1MiB": 0, "-64MiB": 0, "64 megs": 0, "1,5GiB": 0, "99999999999999GiB": 0,
	} {
		t.Setenv("SHAREQ_MEMORY_BUDGET", text)
		cfg, err := worker.ConfigFromEnv()
		if cfg.MemoryBudget != want || (want == 0) != (err != nil && strings.Contains(err.Error(), "SHAREQ_MEMORY_BUDGET")) {
			t.Errorf("%q gives %d and %v, want %d", text, cfg.MemoryBudget, err, want)
		}
	}
}

func TestEveryBadVariableIsNamedAtOnce(t *testing.T) {
	bad := []string{
		"SHAREQ_BROKERS=a:port", "SHAREQ_QUEUE=my queue", "SHAREQ_CONCURRENCY=many", "SHAREQ_DEAD_LETTER_TOPIC=a/b", "SHAREQ_MAX_ATTEMPTS=-1",
		"SHAREQ_SHUTDOWN_TIMEOUT=30", "SHAREQ_LEASE=1ms", "SHAREQ_DISABLE_TIMERS=perhaps", "SHAREQ_DELIVERY_LIMIT=1", "SHAREQ_TLS=sure",
		"SHAREQ_TLS_CA_FILE=" + writeFile(t, []byte("no PEM")), "SHAREQ_TLS_KEY_FILE=alone", "SHAREQ_SASL_MECHANISM=kerberos",
		"SHAREQ_SASL_USERNAME_FILE=" + filepath.Join(t.TempDir(), "absent"),
	}
	setenv(t, append(bad, "SHAREQ_SASL_PASSWORD=s3cret", "SHAREQ_SASL_PASSWORD_FILE=too")...)
	_, err := worker.ConfigFromEnv()
	if err == nil {
		t.Fatal("no error")
	}
	for _, variable := range append(bad, "SHAREQ_SASL_PASSWORD_FILE=") {
		name, _, _ := strings.Cut(variable, "=")
		mustContain(t, err.Error(), name)
	}
	if strings.Contains(err.Error(), "s3cret") {
		t.Errorf("the password is in %v", err)
	}
}

func TestNewRefusesABadLiteral(t *testing.T) {
	mux := shareq.NewMux()
	shareq.NewTask[step](shareq.NoKind).Handle(mux, new(journal).succeed)
	kafkatest.Must(t, stepTask.Schedule(mux, "beat", shareq.Every(time.Hour), step{}))
	_, err := worker.New(worker.Config{Queue: "mail", DeadLetterTopic: "mail", Concurrency: -1, DisableTimers: true}, mux)
	if err == nil {
		t.Fatal("no error")
	}
	mustContain(t, err.Error(), "Brokers:", "DeadLetterTopic:", "Concurrency:", "Group: is needed", "periodic jobs need timers")
}

// selfSigned returns a certificate for loopback that is its own authority, and its key.
func selfSigned(t *testing.T) (certificate, key []byte) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	kafkatest.Must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}, IsCA: true, BasicConstraintsValid: true}
	template.Subject.CommonName = "test"
	certificate, err = x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	kafkatest.Must(t, err)
	key, err = x509.MarshalPKCS8PrivateKey(private)
	kafkatest.Must(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
}

// securedBroker returns a broker that wants a client certificate and a login as "app".
func securedBroker(t *testing.T, certificate, key []byte, config *tls.Config, password string) []string {
	if !kafkatest.Real() {
		fake, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.TLS(config), kfake.EnableSASL(),
			kfake.Superuser("SCRAM-SHA-512", "app", password), kfake.Superuser("PLAIN", "app", password))
		kafkatest.Must(t, err)
		t.Cleanup(fake.Close)
		return fake.ListenAddrs()
	}
	port := kafkatest.FreePorts(t, 2)
	address := func(offset int) string { return "127.0.0.1:" + strconv.Itoa(port+offset) }
	clients := "PLAINTEXT://" + address(0) + ",SASL_SSL://" + address(1)
	kafka := kafkatest.StartPrivateAt(t, port, 1,
		"listeners="+clients+",CONTROLLER://"+address(100), "advertised.listeners="+clients,
		"ssl.keystore.type=PEM", "ssl.keystore.location="+writeFile(t, slices.Concat(key, certificate)),
		"ssl.truststore.type=PEM", "ssl.truststore.location="+writeFile(t, certificate), "listener.name.sasl_ssl.ssl.client.auth=required",
		"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512",
		"listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;",
		`listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_app="`+password+`";`)
	_, err := kafkatest.Connect(t, kafka.Brokers).Admin.AlterUserSCRAMs(t.Context(), nil,
		[]kadm.UpsertSCRAM{{User: "app", Mechanism: kadm.ScramSha512, Iterations: 4096, Password: password}})
	kafkatest.Must(t, err)
	return []string{address(1)}
}

func TestMutualTLSAndSASLFromTheEnvironment(t *testing.T) {
	const password = "two words"
	certificate, key := selfSigned(t)
	pair, err := tls.X509KeyPair(certificate, key)
	kafkatest.Must(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)
	config := &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots, ClientCAs: roots, ClientAuth: tls.RequireAndVerifyClientCert}
	brokers := securedBroker(t, certificate, key, config, password)
	cluster := kafkatest.Connect(t, brokers, kgo.DialTLSConfig(config), kgo.SASL(scram.Auth{User: "app", Pass: password}.AsSha512Mechanism()))
	kafkatest.Eventually(t, "the login is known", func() bool { return cluster.Client.Ping(t.Context()) == nil })
	r := newRigOn(t, cluster, 1)
	common := []string{
		"SHAREQ_BROKERS= " + brokers[0] + " , ", "SHAREQ_QUEUE=" + r.cfg.Queue, "SHAREQ_TLS_CA_FILE=" + writeFile(t, certificate),
		"SHAREQ_TLS_CERT_FILE=" + writeFile(t, certificate), "SHAREQ_TLS_KEY_FILE=" + writeFile(t, key),
		"SHAREQ_SASL_USERNAME=app", "SHAREQ_SASL_MECHANISM=plain",
	}
	// The variables are set in a subtest, so that the workers can then run beside other tests.
	configure := func(name string, variables ...string) (cfg worker.Config) {
		t.Run(name, func(t *testing.T) {
			setenv(t, append(common, variables...)...)
			cfg, err = worker.ConfigFromEnv()
		})
		kafkatest.Must(t, err)
		return cfg
	}
	accepted := []worker.Config{
		configure("scram", "SHAREQ_SASL_MECHANISM= scram-sha-512", "SHAREQ_SASL_PASSWORD_FILE="+writeFile(t, []byte(password+"\n"))),
		configure("plain", "SHAREQ_SASL_MECHANISM= Plain", "SHAREQ_SASL_PASSWORD_FILE="+writeFile(t, []byte("\ufeff"+password+"\r\n"))),
	}
	wrongPassword := configure("wrong password", "SHAREQ_SASL_PASSWORD=wrong")
	noCertificate := configure("no certificate", "SHAREQ_SASL_PASSWORD="+password, "SHAREQ_TLS_CERT_FILE=", "SHAREQ_TLS_KEY_FILE=")
	t.Parallel()

	for _, r.cfg = range accepted {
		ids := r.add("secure", 1)
		var runs journal
		w := r.start(stepMux(runs.succeed))
		r.drain()
		w.stop()
		runs.want(t, ids, 1)
	}
	r.cfg = wrongPassword
	r.refuses("SASL")
	r.cfg = noCertificate
	r.refuses("TLS")
}
