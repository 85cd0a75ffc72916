package settings

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"go.uber.org/goleak"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func writeFile(t *testing.T, text string) string {
	name := filepath.Join(t.TempDir(), "file")
	kafkatest.Must(t, os.WriteFile(name, []byte(text), 0o600))
	return name
}

func resolve(c Connection) ([]kgo.Opt, error) {
	c.Brokers = "127.0.0.1"
	_, opts, err := c.Resolve(func(name string) string { return Prefix + name })
	return opts, err
}

func mechanismOf(t *testing.T, c Connection) sasl.Mechanism {
	t.Helper()
	r := resolver{Connection: c, label: func(name string) string { return Prefix + name }}
	mechanism := r.sasl()
	kafkatest.Must(t, errors.Join(r.problems...))
	return mechanism
}

// wantLogin checks the first message of a login.
func wantLogin(t *testing.T, mechanism sasl.Mechanism, part string) sasl.Session {
	t.Helper()
	session, message, err := mechanism.Authenticate(t.Context(), "127.0.0.1")
	if err != nil || !strings.Contains(string(message), part) {
		t.Fatalf("the login is %q and the error %v, want %q in it", message, err, part)
	}
	return session
}

func TestEachLoginTakesTheLastGoodContentOfItsFile(t *testing.T) {
	for name, connection := range map[string]func(file string) Connection{
		"password": func(file string) Connection {
			return Connection{SASLMechanism: "plain", SASLUsername: "app", SASLPasswordFile: file}
		},
		"token": func(file string) Connection { return Connection{OAuthTokenFile: file} },
	} {
		t.Run(name, func(t *testing.T) {
			file := writeFile(t, "first\n")
			mechanism := mechanismOf(t, connection(file))
			wantLogin(t, mechanism, "first")
			kafkatest.Must(t, os.WriteFile(file, []byte("\ufeffsecond\r\n"), 0o600))
			wantLogin(t, mechanism, "second")
			kafkatest.Must(t, os.Truncate(file, 0))
			wantLogin(t, mechanism, "second")
			kafkatest.Must(t, os.Remove(file))
			wantLogin(t, mechanism, "second")
		})
	}
}

func TestASecretInTheWrongSettingIsNotRepeated(t *testing.T) {
	const secret = "s3cret"
	for variable, c := range map[string]Connection{
		"SASL_PASSWORD_FILE":            {SASLMechanism: "plain", SASLUsername: "app", SASLPasswordFile: secret},
		"TLS_KEY_FILE":                  {TLSCertFile: writeFile(t, "certificate"), TLSKeyFile: secret},
		"SASL_OAUTH_TOKEN_FILE":         {OAuthTokenFile: secret},
		"SASL_OAUTH_CLIENT_SECRET_FILE": {OAuthTokenURL: "http://127.0.0.1", OAuthClientID: "app", OAuthClientSecretFile: secret},
		"SASL_OAUTH_TOKEN_URL":          {OAuthTokenURL: "http://app:" + secret + "@127.0.0.1", OAuthClientID: "app", OAuthClientSecret: secret},
	} {
		if _, err := resolve(c); err == nil || !strings.HasPrefix(err.Error(), Prefix+variable+":") || strings.Contains(err.Error(), secret) {
			t.Errorf("%s gives the error %v", variable, err)
		}
	}
}
