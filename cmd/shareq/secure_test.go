package main

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

const password = "pass word"

type acl struct {
	Role, Resource, Name string
	Operations           []string
}

// secureCluster is real Kafka with ACLs, and a listener that wants TLS and SCRAM.
// Its plain listener, which the test itself uses, needs no ACLs.
type secureCluster struct {
	*kafkatest.Cluster
	t               *testing.T
	address, caFile string
	roots           *x509.CertPool
}

func startSecure(t *testing.T, users ...string) secureCluster {
	port := kafkatest.FreePorts(t, 2)
	c := secureCluster{t: t, address: fmt.Sprintf("127.0.0.1:%d", port+1), roots: x509.NewCertPool()}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}, DNSNames: []string{"localhost"}}
	template.Subject.CommonName = "broker"
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	c.roots.AppendCertsFromPEM(cert)
	c.caFile = writeFile(t, cert)
	keystore := writeFile(t, append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), cert...))

	listeners := fmt.Sprintf("PLAINTEXT://127.0.0.1:%d,SASL_SSL://%s", port, c.address)
	private := kafkatest.StartPrivateAt(t, port, 1,
		fmt.Sprintf("listeners=%s,CONTROLLER://127.0.0.1:%d", listeners, port+100), "advertised.listeners="+listeners,
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
		"ssl.keystore.type=PEM", "ssl.keystore.location="+keystore, "sasl.enabled.mechanisms=SCRAM-SHA-512",
		"listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;",
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS",
		"group.initial.rebalance.delay.ms=0")
	c.Cluster = kafkatest.Connect(t, private.Brokers)
	for _, user := range users {
		altered, err := c.Admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: user, Mechanism: kadm.ScramSha512, Iterations: 4096, Password: password}})
		must(t, errors.Join(err, altered.Error()))
	}
	return c
}

func writeFile(t *testing.T, content []byte) string {
	name := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(name, content, 0o600))
	return name
}

func (c secureCluster) login(user string) shell {
	return shell{t: c.t}.with("SHAREQ_BROKERS="+c.address, "SHAREQ_QUEUE=mail", "SHAREQ_TLS_CA_FILE="+c.caFile,
		"SHAREQ_SASL_MECHANISM=scram-sha-512", "SHAREQ_SASL_USERNAME="+user, "SHAREQ_SASL_PASSWORD_FILE="+writeFile(c.t, []byte(password+"\n")))
}

func (c secureCluster) rule(a acl, operations ...string) *kadm.ACLBuilder {
	rule := kadm.NewACLs().Allow("User:" + a.Role).AllowHosts("*").ResourcePatternType(kadm.ACLPatternLiteral)
	var parsed []kadm.ACLOperation
	for _, name := range operations {
		operation, err := kmsg.ParseACLOperation(name)
		must(c.t, err)
		parsed = append(parsed, operation)
	}
	if rule.Operations(parsed...); a.Resource == "group" {
		return rule.Groups(a.Name)
	}
	return rule.Topics(a.Name)
}

// set grants or revokes ACLs, and waits until the broker goes by them.
func (c secureCluster) set(a acl, granted bool, operations ...string) {
	rule, want := c.rule(a, operations...), 0
	var err error
	if granted {
		_, err = c.Admin.CreateACLs(c.t.Context(), rule)
		want = len(operations)
	} else {
		_, err = c.Admin.DeleteACLs(c.t.Context(), rule)
	}
	must(c.t, err)
	kafkatest.Eventually(c.t, "the ACLs have changed", func() bool {
		results, err := c.Admin.DescribeACLs(c.t.Context(), rule)
		found := 0
		for _, result := range results {
			found += len(result.Described)
		}
		return err == nil && found == want
	})
}

func TestPrintedACLsOverTLSWithSCRAM(t *testing.T) {
	t.Parallel()
	c := startSecure(t, append([]string{"operator", "producer", "worker"}, scriptedUsers...)...)
	operator, producer, asWorker := c.login("operator"), c.login("producer"), c.login("worker")
	kafkatest.Eventually(t, "the logins work", func() bool { return asWorker.try("setup", "--dry-run").code == 0 })
	refused := operator.with("SHAREQ_SASL_PASSWORD_FILE=", "SHAREQ_SASL_PASSWORD=hunter2").expect(1, "refused the login", "stats")
	if strings.Contains(refused.stderr, "hunter2") {
		t.Errorf("the password was printed: %s", refused.stderr)
	}
	operator.with("SHAREQ_TLS_CA_FILE=").expect(1, "TLS", "stats")

	byScheme := operator.with("SHAREQ_TLS_CA_FILE=", "SSL_CERT_FILE="+c.caFile, "SHAREQ_BROKERS=SASL_SSL://"+c.address)
	byScheme.expect(1, `grant Create on topic "mail"`, "setup")
	acls := decodeLines[struct{ ACLs []acl }](t, operator.run("setup", "--dry-run", "--json"))[0].ACLs
	for _, a := range acls {
		c.set(a, true, a.Operations...)
	}
	operator.run("setup", "--partitions", "2")

	workerLogin := c.options("worker")
	t.Run("they suffice", func(t *testing.T) {
		var warnings bytes.Buffer
		t.Cleanup(func() {
			if lines := slices.Collect(strings.Lines(warnings.String())); slices.ContainsFunc(lines, func(line string) bool { return !strings.Contains(line, "job.id=") }) {
				t.Errorf("the worker warned:\n%s", &warnings)
			}
		})
		work(t, worker.Config{
			Brokers: []string{c.address}, Queue: "mail", DeadLetterTopic: "mail.dlq",
			Logger:       slog.New(slog.NewTextHandler(&warnings, &slog.HandlerOptions{Level: slog.LevelWarn})),
			KafkaOptions: workerLogin,
		}, func(context.Context, shareq.Job[[]byte]) error { return shareq.Permanent(errors.New("no luck")) })
		operator.t, producer.t = t, t
		producer.run("enqueue", "mail", "raw", "--delay", "1h", "--id", "first")
		producer.run("enqueue", "mail", "raw", "--delay", "1h", "--id", "second")
		operator.awaitStats(stats{Workers: 1, WaitingTimers: 2})
		operator.expect(0, "Cancelled 1", "timers", "cancel", "--id", "second", "--yes")
		operator.run("pause")
		producer.run("enqueue", "mail", "raw", "--id", "held")
		asWorker.t = t
		asWorker.expect(0, "held", "jobs") // which may not read the statuses
		asWorker.expect(0, "all jobs have been paused", "doctor")
		operator.run("job", "cancel", "--id", "held")
		operator.run("resume")
		operator.run("timers", "run-now", "--id", "first")
		operator.awaitStats(stats{Workers: 1, DeadLetters: 1})
		operator.expect(0, "Replayed 1", "dlq", "replay")
		operator.awaitStats(stats{Workers: 1, DeadLetters: 1})
		operator.expect(0, "Purged 2", "dlq", "purge", "--state", "all", "--yes")
	})
	operator.t, producer.t, asWorker.t = t, t, t

	t.Run("a worker that may not read the control topic does not start", func(t *testing.T) {
		control := acl{Role: "worker", Resource: "topic", Name: "mail.shareq-control"}
		c.set(control, false, "Read")
		defer c.set(control, true, "Read")
		mux := shareq.NewMux()
		rawTask.Handle(mux, func(context.Context, shareq.Job[[]byte]) error { return nil })
		w, err := worker.New(worker.Config{Brokers: []string{c.address}, Queue: "mail", KafkaOptions: workerLogin}, mux)
		must(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), kafkatest.Patience/3)
		defer cancel()
		if err := w.Run(ctx); !errors.Is(err, shareq.ErrMissingACL) || !strings.Contains(err.Error(), `grant Read on topic "mail.shareq-control"`) {
			t.Errorf("Run returned %v", err)
		}
	})

	t.Run("a worker that may only read runs only committed jobs", func(t *testing.T) { c.runsOnlyCommittedJobs(t, "worker") })

	t.Run("each role does its work, and reads no more", c.eachRoleDoesItsWorkAndReadsNoMore)

	asWorker.run("doctor")
	asWorker.expect(0, `"dead_letters":null`, "stats", "--json")
	asWorker.expect(1, `grant Read on topic "mail.dlq"`, "dlq", "list")
	if report := operator.run("doctor"); strings.Contains(report, "Remedy") {
		t.Errorf("the doctor found:\n%s", report)
	}
	for _, a := range acls {
		for _, operation := range a.Operations {
			if (a.Role == "operator" && operation != "Delete") || a.Role == "reader" || a.Role == "controller" {
				continue
			}
			c.set(a, false, operation)
			named := fmt.Sprintf("%s on %s %q", operation, a.Resource, a.Name)
			switch {
			case a.Role == "operator":
				operator.expect(1, named, "dlq", "purge", "--yes")
			case a.Role == "producer":
				producer.expect(1, named, "enqueue", "mail", "raw")
			case operation == "DescribeConfigs":
				asWorker.expect(0, named, "doctor")
			default:
				asWorker.with("SHAREQ_DEAD_LETTER_TOPIC=mail.dlq").expect(1, named, "doctor")
			}
			c.set(a, true, operation)
		}
	}
}
