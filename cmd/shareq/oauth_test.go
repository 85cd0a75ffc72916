package main

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

const (
	clientSecret = "open-sesame"
	tokenLife    = 8 * time.Second
)

// startOAuth returns real Kafka, and the address of a listener that wants an unexpired
// token with the scope "kafka" and ends each session when its token expires.
func startOAuth(t *testing.T) (*kafkatest.Cluster, string) {
	port := kafkatest.FreePorts(t, 2)
	address := fmt.Sprintf("127.0.0.1:%d", port+1)
	listeners := fmt.Sprintf("PLAINTEXT://127.0.0.1:%d,SASL_PLAINTEXT://%s", port, address)
	private := kafkatest.StartPrivateAt(t, port, 1,
		fmt.Sprintf("listeners=%s,CONTROLLER://127.0.0.1:%d", listeners, port+100), "advertised.listeners="+listeners,
		"sasl.enabled.mechanisms=OAUTHBEARER", "connections.max.reauth.ms=3600000", "group.initial.rebalance.delay.ms=0",
		"listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "+
			`unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";`)
	return kafkatest.Connect(t, private.Brokers), address
}

// tokenHead begins every token. Kafka's own validator for tests takes them unsigned.
var tokenHead = base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`))

func newToken(scope string, life time.Duration) string {
	scopes := strings.ReplaceAll(scope, " ", `","`) // the validator takes a string for one scope
	claims := fmt.Appendf(nil, `{"sub":"app","scope":["%s"],"exp":%.3f}`, scopes, float64(time.Now().Add(life).UnixMilli())/1000)
	return tokenHead + "." + base64.RawURLEncoding.EncodeToString(claims) + "."
}

// issuer is a token endpoint.
type issuer struct {
	mu     sync.Mutex
	secret string
	issued []string
}

func (i *issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	defer i.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	if id, secret, _ := r.BasicAuth(); id != "app" || secret != i.secret || r.PostFormValue("grant_type") != "client_credentials" {
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprintf(w, `{"error":"invalid_client","error_description":%q}`, "refused "+secret+r.PostFormValue("client_secret"))
		return
	}
	token := newToken(r.PostFormValue("scope"), tokenLife)
	i.issued = append(i.issued, token)
	fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":%.0f}`, token, tokenLife.Seconds())
}

func (i *issuer) tokens() []string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Clone(i.issued)
}

func (i *issuer) setSecret(secret string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.secret = secret
}

func noSecrets(t *testing.T, text string) {
	t.Helper()
	if strings.Contains(text, clientSecret) || strings.Contains(text, tokenHead) {
		t.Errorf("a secret or a token is in:\n%.3000s", text)
	}
}

func TestOAuth(t *testing.T) {
	t.Parallel()
	kafka, address := startOAuth(t)
	serve := func(t *testing.T) (*issuer, string) {
		tokens := &issuer{secret: clientSecret}
		server := httptest.NewServer(tokens)
		t.Cleanup(server.Close)
		return tokens, server.URL
	}

	t.Run("the command", func(t *testing.T) {
		_, endpoint := serve(t)
		bare := shell{t: t}.with("SHAREQ_BROKERS="+address, "SHAREQ_QUEUE=mail")
		client := bare.with("SHAREQ_SASL_MECHANISM=oauthbearer", "SHAREQ_SASL_OAUTH_TOKEN_URL="+endpoint, "SHAREQ_SASL_OAUTH_CLIENT_ID=app",
			"SHAREQ_SASL_OAUTH_CLIENT_SECRET="+clientSecret, "SHAREQ_SASL_OAUTH_SCOPES=kafka", "SHAREQ_SASL_OAUTH_EXTENSIONS=logicalCluster=lkc-1, identityPoolId=pool-1")
		client.run("setup", "--partitions", "1")
		client.run("enqueue", "mail", "raw")
		bare.run("enqueue", "mail", "raw", "--sasl-oauth-token-url", endpoint, "--sasl-oauth-client-id", "app", "--sasl-oauth-scopes", "kafka",
			"--sasl-oauth-client-secret-file", writeFile(t, []byte(clientSecret+"\n")))
		client.run("enqueue", "mail", "raw", "--sasl-oauth-token-file", writeFile(t, []byte(newToken("kafka", time.Hour)+"\r\n")))
		client.awaitStats(stats{Backlog: 3})

		noSecrets(t, client.with("SHAREQ_SASL_OAUTH_CLIENT_SECRET=not-"+clientSecret).expect(1, "invalid_client; check SHAREQ_SASL_OAUTH_CLIENT_ID", "stats").stderr)
		noSecrets(t, client.expect(1, "refused the login", "stats", "--sasl-oauth-scopes", "other").stderr)
	})

	t.Run("a worker across the expiry of its tokens", func(t *testing.T) {
		tokens, endpoint := serve(t)
		s := siteOn(t, kafka)
		kafka.Shorten(s.queue, s.queue+".retry")
		secretFile := writeFile(t, []byte(clientSecret))
		cfg, err := worker.ConfigFromEnv(worker.WithEnvPrefix(kafkatest.Setenv(t, map[string]string{
			"BROKERS": address, "QUEUE": s.queue, "SASL_MECHANISM": "OAUTHBEARER", "SASL_OAUTH_TOKEN_URL": endpoint,
			"SASL_OAUTH_CLIENT_ID": "app", "SASL_OAUTH_CLIENT_SECRET_FILE": secretFile, "SASL_OAUTH_SCOPES": "kafka, profile",
		})))
		must(t, err)
		logged, err := os.Create(writeFile(t, nil))
		must(t, err)
		t.Cleanup(func() {
			text, err := os.ReadFile(logged.Name())
			must(t, errors.Join(err, logged.Close()))
			noSecrets(t, string(text))
		})
		cfg.Logger = slog.New(slog.NewTextHandler(logged, &slog.HandlerOptions{Level: slog.LevelDebug}))
		cfg.KafkaOptions = append(cfg.KafkaOptions, kgo.WithLogger(kgo.BasicLogger(logged, kgo.LogLevelDebug, nil)))

		starts, finish := make(chan string, 10), make(chan struct{})
		work(t, cfg, func(ctx context.Context, job shareq.Job[[]byte]) error {
			starts <- job.ID
			select {
			case <-finish:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
		s.run("enqueue", s.queue, "raw", "--id", "long")
		kafkatest.Receive(t, "the long job", starts)

		tokens.setSecret("next-" + clientSecret)
		must(t, os.WriteFile(secretFile, []byte("next-"+clientSecret), 0o600))
		before := tokens.tokens()
		withToken := s.with("SHAREQ_BROKERS="+address, "SHAREQ_SASL_OAUTH_TOKEN_FILE="+writeFile(t, []byte(before[len(before)-1])))
		kafkatest.Eventually(t, "the worker has had two more tokens", func() bool { return len(tokens.tokens()) >= len(before)+2 })
		kafkatest.Eventually(t, "the broker refuses the token with which the job began", func() bool {
			return strings.Contains(withToken.try("stats").stderr, "refused the login")
		})
		close(finish)
		s.run("enqueue", s.queue, "raw", "--id", "later", "--delay", "2s")
		if id := kafkatest.Receive(t, "the later job", starts); id != "later" {
			t.Errorf("job %q started again", id)
		}
		s.awaitStats(stats{Workers: 1})
		if len(starts) > 0 {
			t.Errorf("job %q started again", <-starts)
		}
	})
}
