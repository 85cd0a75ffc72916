package settings

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const dialTimeout = 10 * time.Second // kgo's default

// ImpliesTLS reports whether a setting turns TLS on, whatever the TLS switch says.
func (c Connection) ImpliesTLS() bool {
	return c.TLSCAFile+c.TLSCertFile+c.TLSKeyFile+c.TLSServerName != ""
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
	return kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: dialTimeout}, Config: config.Clone()}
		dialer.Config.RootCAs = roots()
		return dialer.DialContext(ctx, network, address)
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
