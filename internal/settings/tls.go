package settings

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkaopts"
)

// ImpliesTLS reports whether a setting turns TLS on, whatever the TLS switch says.
func (c Connection) ImpliesTLS() bool {
	brokers, _ := kafkaopts.ParseBrokers(c.Brokers) // Resolve reports any error
	return brokers.TLS || c.TLSCAFile+c.TLSCertFile+c.TLSKeyFile+c.TLSServerName != ""
}

func (r *resolver) tls() kgo.Opt {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: r.TLSServerName}
	switch {
	case r.TLSCertFile == "" && r.TLSKeyFile == "":
	case r.TLSKeyFile == "":
		r.fail("TLS_KEY_FILE", fmt.Errorf("is needed with %s", r.label("TLS_CERT_FILE")))
	case r.TLSCertFile == "":
		r.fail("TLS_CERT_FILE", fmt.Errorf("is needed with %s", r.label("TLS_KEY_FILE")))
	default:
		pair, err := reloading(r.loadKeyPair, r.TLSCertFile, r.TLSKeyFile)
		if err != nil {
			r.problems = append(r.problems, err)
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair(), nil }
	}
	if r.TLSCAFile == "" {
		return kgo.DialTLSConfig(config)
	}
	roots, err := reloading(r.loadRoots, r.TLSCAFile)
	if err != nil {
		r.fail("TLS_CA_FILE", err)
	}
	// A tls.Config has no callback for its roots, so only a dialer can change them.
	return kafkaopts.DialTLS(func() *tls.Config {
		current := config.Clone()
		current.RootCAs = roots()
		return current
	})
}

func (r *resolver) loadRoots() (*x509.CertPool, error) {
	pem, err := readFile(r.TLSCAFile)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(pem)) {
		return nil, errors.New("the file holds no PEM certificate")
	}
	return roots, nil
}

func (r *resolver) loadKeyPair() (*tls.Certificate, error) {
	certificate, err := readFile(r.TLSCertFile)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.label("TLS_CERT_FILE"), err)
	}
	key, err := readFile(r.TLSKeyFile)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.label("TLS_KEY_FILE"), err)
	}
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	if err != nil {
		return nil, fmt.Errorf("%s: with %s: %w", r.label("TLS_CERT_FILE"), r.label("TLS_KEY_FILE"), err)
	}
	return &pair, nil
}
