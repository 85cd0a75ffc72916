package settings

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"unicode"

	"github.com/twmb/franz-go/pkg/kgo"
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
	brokers, err := SplitBrokers(c.Brokers)
	if err != nil {
		r.fail("BROKERS", err)
	}
	var opts []kgo.Opt
	if r.TLS || c.ImpliesTLS() {
		opts = append(opts, r.tls())
	}
	if mechanism := r.sasl(); mechanism != nil {
		opts = append(opts, kgo.SASL(mechanism))
	}
	return brokers, opts, errors.Join(r.problems...)
}

// SplitBrokers reads host:port addresses between commas or spaces. A scheme, as
// in Kafka's own listener settings, is dropped; a missing port is 9092.
func SplitBrokers(list string) ([]string, error) {
	brokers := splitList(list)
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

func splitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

type resolver struct {
	Connection
	label    func(string) string
	problems []error
}

func (r *resolver) fail(name string, err error) {
	r.problems = append(r.problems, fmt.Errorf("%s: %w", r.label(name), err))
}
