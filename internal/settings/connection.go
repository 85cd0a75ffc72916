package settings

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// Connection is how to reach and log in to a cluster.
type Connection struct {
	Brokers string `env:"BROKERS"`

	TLS           bool   `env:"TLS"` // implied by any other TLS setting
	TLSCAFile     string `env:"TLS_CA_FILE"`
	TLSCertFile   string `env:"TLS_CERT_FILE"`
	TLSKeyFile    string `env:"TLS_KEY_FILE"`
	TLSServerName string `env:"TLS_SERVER_NAME"`

	SASLMechanism    string `env:"SASL_MECHANISM"`
	SASLUsername     string `env:"SASL_USERNAME"`
	SASLUsernameFile string `env:"SASL_USERNAME_FILE"`
	SASLPassword     Secret `env:"SASL_PASSWORD"`
	SASLPasswordFile string `env:"SASL_PASSWORD_FILE"`
}

// Resolve returns the brokers and the options for TLS and SASL. It reports every
// problem, calling each setting what label makes of its env tag.
func (c Connection) Resolve(label func(name string) string) ([]string, []kgo.Opt, error) {
	r := resolver{Connection: c, label: label}
	brokers, err := SplitBrokers(c.Brokers)
	if err != nil {
		r.fail("BROKERS", err)
	}
	var opts []kgo.Opt
	if config := r.tls(); config != nil {
		opts = append(opts, kgo.DialTLSConfig(config))
	}
	if mechanism := r.sasl(); mechanism != nil {
		opts = append(opts, kgo.SASL(mechanism))
	}
	return brokers, opts, errors.Join(r.problems...)
}

// SplitBrokers reads host:port addresses between commas or spaces. A scheme, as
// in Kafka's own listener settings, is dropped; a missing port is 9092.
func SplitBrokers(list string) ([]string, error) {
	brokers := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(brokers) == 0 {
		return nil, errors.New("is not set; give one or more brokers as host:port")
	}
	for i, broker := range brokers {
		if strings.Contains(broker, "@") {
			return nil, errors.New("an address holds a login; give that in the SASL settings")
		}
		if _, rest, ok := strings.Cut(broker, "://"); ok {
			broker = rest
		}
		if !strings.Contains(broker, ":") {
			broker += ":9092"
		}
		host, port, err := net.SplitHostPort(broker)
		if number, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || host == "" || number == 0 {
			return nil, fmt.Errorf("%.80q is not host:port", brokers[i])
		}
		brokers[i] = broker
	}
	return brokers, nil
}

type resolver struct {
	Connection
	label    func(string) string
	problems []error
}

func (r *resolver) fail(name string, err error) {
	r.problems = append(r.problems, fmt.Errorf("%s: %w", r.label(name), err))
}

func (r *resolver) tls() *tls.Config {
	if !r.TLS && r.TLSCAFile+r.TLSCertFile+r.TLSKeyFile+r.TLSServerName == "" {
		return nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: r.TLSServerName}
	if r.TLSCAFile != "" {
		config.RootCAs = x509.NewCertPool()
		if pem, err := os.ReadFile(r.TLSCAFile); err != nil {
			r.fail("TLS_CA_FILE", err)
		} else if !config.RootCAs.AppendCertsFromPEM(pem) {
			r.fail("TLS_CA_FILE", fmt.Errorf("%q holds no PEM certificate", r.TLSCAFile))
		}
	}
	switch {
	case r.TLSCertFile == "" && r.TLSKeyFile == "":
	case r.TLSKeyFile == "":
		r.fail("TLS_KEY_FILE", fmt.Errorf("is needed with %s", r.label("TLS_CERT_FILE")))
	case r.TLSCertFile == "":
		r.fail("TLS_CERT_FILE", fmt.Errorf("is needed with %s", r.label("TLS_KEY_FILE")))
	default:
		// Loaded for each connection, so that a renewed certificate is picked up.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(r.TLSCertFile, r.TLSKeyFile)
			return &pair, err
		}
		if _, err := config.GetClientCertificate(nil); err != nil {
			r.fail("TLS_CERT_FILE", fmt.Errorf("with %s: %w", r.label("TLS_KEY_FILE"), err))
		}
	}
	return config
}

func (r *resolver) sasl() sasl.Mechanism {
	if r.SASLMechanism+r.SASLUsername+r.SASLUsernameFile+string(r.SASLPassword)+r.SASLPasswordFile == "" {
		return nil
	}
	user := r.secret("SASL_USERNAME", r.SASLUsername, r.SASLUsernameFile)
	password := r.secret("SASL_PASSWORD", string(r.SASLPassword), r.SASLPasswordFile)
	switch strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToUpper(r.SASLMechanism)) {
	case "PLAIN":
		return plain.Auth{User: user, Pass: password}.AsMechanism()
	case "SCRAMSHA256":
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism()
	case "SCRAMSHA512":
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism()
	}
	r.fail("SASL_MECHANISM", fmt.Errorf("%.40q is not PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512", r.SASLMechanism))
	return nil
}

// secret returns the value or the file's content, less the line end that editors add.
func (r *resolver) secret(name, value, file string) string {
	switch {
	case value != "" && file != "":
		r.fail(name, fmt.Errorf("is set, and so is %s; keep one", r.label(name+"_FILE")))
	case value == "" && file == "":
		r.fail(name, fmt.Errorf("is needed for SASL, or else %s", r.label(name+"_FILE")))
	case file != "":
		content, err := os.ReadFile(file)
		value = strings.TrimPrefix(string(content), "\ufeff")
		if err == nil && strings.TrimSpace(value) == "" {
			err = fmt.Errorf("%q is empty", file)
		}
		if err != nil {
			r.fail(name+"_FILE", err)
		}
	}
	return strings.TrimRight(value, "\r\n")
}
