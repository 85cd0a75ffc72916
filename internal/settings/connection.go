package settings

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkaopts"
)

// Connection is how to reach and log in to a cluster.
type Connection struct {
	Brokers string `env:"BROKERS"`

	TLS           bool   `env:"TLS"` // implied by any other TLS setting, and by the brokers' scheme
	TLSCAFile     string `env:"TLS_CA_FILE"`
	TLSCertFile   string `env:"TLS_CERT_FILE"`
	TLSKeyFile    string `env:"TLS_KEY_FILE"`
	TLSServerName string `env:"TLS_SERVER_NAME"`

	SASLMechanism    string `env:"SASL_MECHANISM"`
	SASLUsername     string `env:"SASL_USERNAME"`
	SASLUsernameFile string `env:"SASL_USERNAME_FILE"`
	SASLPassword     Secret `env:"SASL_PASSWORD"`
	SASLPasswordFile string `env:"SASL_PASSWORD_FILE"`

	OAuthTokenFile        string `env:"SASL_OAUTH_TOKEN_FILE"`
	OAuthTokenURL         string `env:"SASL_OAUTH_TOKEN_URL"`
	OAuthClientID         string `env:"SASL_OAUTH_CLIENT_ID"`
	OAuthClientSecret     Secret `env:"SASL_OAUTH_CLIENT_SECRET"`
	OAuthClientSecretFile string `env:"SASL_OAUTH_CLIENT_SECRET_FILE"`
	OAuthScopes           string `env:"SASL_OAUTH_SCOPES"`
	OAuthAudience         string `env:"SASL_OAUTH_AUDIENCE"`
	OAuthExtensions       string `env:"SASL_OAUTH_EXTENSIONS"`
}

// Resolve returns the brokers and the options for TLS and SASL. It reports every
// problem, calling each setting what label makes of its env tag.
func (c Connection) Resolve(label func(name string) string) ([]string, []kgo.Opt, error) {
	r := resolver{Connection: c, label: label}
	brokers, err := kafkaopts.ParseBrokers(c.Brokers)
	if err != nil {
		r.fail("BROKERS", err)
	}
	var opts []kgo.Opt
	if r.TLS || c.ImpliesTLS() {
		opts = append(opts, r.tls())
	}
	if mechanism := r.sasl(); mechanism != nil {
		opts = append(opts, kgo.SASL(mechanism))
	} else if brokers.SASL {
		// It is no problem yet, since a program may append a login of its own, as for Kerberos.
		unmet := fmt.Errorf("the brokers' scheme %s needs a login; set %s and its credentials", brokers.Scheme, label("SASL_MECHANISM"))
		opts = append(opts, kafkaopts.RequireSASL(unmet))
	}
	return brokers.Addresses, opts, errors.Join(r.problems...)
}

type resolver struct {
	Connection
	label    func(string) string
	problems []error
}

func (r *resolver) fail(name string, err error) {
	r.problems = append(r.problems, fmt.Errorf("%s: %w", r.label(name), err))
}
