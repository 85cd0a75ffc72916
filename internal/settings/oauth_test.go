package settings

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestOAuthSettingsAsPeopleTypeThem(t *testing.T) {
	const want = "n,,\x01auth=Bearer a.b.c\x01identityPoolId=pool-1,pool-2\x01logicalCluster=lkc-1\x01\x01"
	for _, c := range []struct{ mechanism, token, extensions string }{
		{"OAUTHBEARER", "a.b.c", "logicalCluster=lkc-1,identityPoolId=pool-1,pool-2"},
		{"oauth_bearer", "\ufeff a.b.c \r\n\r\n", " identityPoolId = 'pool-1, pool-2' ,\r\n logicalCluster=\"lkc-1\","},
		{"", "Bearer a.b.c\n", "logicalCluster=lkc-1\nidentityPoolId=pool-1,pool-2"},
	} {
		wantLogin(t, mechanismOf(t, Connection{SASLMechanism: c.mechanism, OAuthTokenFile: writeFile(t, c.token), OAuthExtensions: c.extensions}), want)
	}
}

func TestBadOAuthSettingsAreNamed(t *testing.T) {
	const endpoint = "http://127.0.0.1/token"
	file := writeFile(t, "a.b.c")
	for _, c := range []struct {
		want string
		Connection
	}{
		{"TOKEN_URL: is needed", Connection{SASLMechanism: "OAUTHBEARER"}},
		{"TOKEN_URL: is needed", Connection{OAuthClientID: "app"}},
		{"TOKEN_URL: is set, and so is", Connection{OAuthTokenURL: endpoint, OAuthTokenFile: file}},
		{"TOKEN_URL: is not an address", Connection{OAuthTokenURL: "127.0.0.1/token"}},
		{"CLIENT_ID: is needed", Connection{OAuthTokenURL: endpoint}},
		{"CLIENT_SECRET: is needed", Connection{OAuthTokenURL: endpoint}},
		{"TOKEN_FILE: the file must hold the access token alone", Connection{OAuthTokenFile: writeFile(t, `{"access_token":"a.b.c"}`)}},
		{"TOKEN_FILE: the file is empty", Connection{OAuthTokenFile: writeFile(t, "\n")}},
		{"EXTENSIONS: is not a list", Connection{OAuthTokenFile: file, OAuthExtensions: "lkc-1"}},
		{"EXTENSIONS: is not a list", Connection{OAuthTokenFile: file, OAuthExtensions: "extension_logicalCluster=lkc-1"}},
		{"EXTENSIONS: is not a list", Connection{OAuthTokenFile: file, OAuthExtensions: "logicalCluster=lkc-1 identityPoolId=pool-1"}},
		{"EXTENSIONS: is not a list", Connection{OAuthTokenFile: file, OAuthExtensions: "auth=x"}},
	} {
		if _, err := resolve(c.Connection); err == nil || !strings.Contains(err.Error(), "SHAREQ_SASL_OAUTH_"+c.want) {
			t.Errorf("got the error %v, want one with %q", err, c.want)
		}
	}
}

func loginAt(t *testing.T, endpoint http.HandlerFunc) (*tokenLogin, *httptest.Server) {
	server := httptest.NewServer(endpoint)
	t.Cleanup(server.Close)
	return mechanismOf(t, Connection{
		OAuthTokenURL: server.URL + "?key=s3cret", OAuthClientID: "app", OAuthClientSecret: "s3cret",
		OAuthScopes: "read, write", OAuthAudience: "kafka", OAuthExtensions: "logicalCluster=lkc-1",
	}).(*tokenLogin), server
}

// age makes it as if the last request had been made that much earlier.
func (l *tokenLogin) age(d time.Duration) {
	l.askedAt = l.askedAt.Add(-d)
	l.token.renewAt, l.token.expiresAt = l.token.renewAt.Add(-d), l.token.expiresAt.Add(-d)
}

func TestATokenIsSharedAndReplacedInTime(t *testing.T) {
	var issued atomic.Int32
	var down atomic.Bool
	login, _ := loginAt(t, func(w http.ResponseWriter, r *http.Request) {
		if down.Load() || r.PostFormValue("scope") != "read write" || r.PostFormValue("audience") != "kafka" {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"token-%d","expires_in":3600}`, issued.Add(1))
	})
	var connections sync.WaitGroup
	for range 20 {
		connections.Go(func() { _, _, _ = login.Authenticate(t.Context(), "") })
	}
	connections.Wait()
	login.age(25 * time.Minute)
	wantLogin(t, login, "token-1\x01logicalCluster=lkc-1")
	login.age(6 * time.Minute)
	session := wantLogin(t, login, "token-2")

	_, _, err := session.Challenge([]byte(`{"status":"invalid_token"}`))
	kafkatest.Must(t, err)
	login.age(tokenPause)
	wantLogin(t, login, "token-3")

	down.Store(true)
	login.age(45 * time.Minute)
	wantLogin(t, login, "token-3")
	login.age(20 * time.Minute)
	if _, _, err := login.Authenticate(t.Context(), ""); err == nil || !strings.Contains(err.Error(), "status 503") {
		t.Errorf("with an expired token and no endpoint, the error is %v", err)
	}
	down.Store(false)
	login.age(tokenPause)
	wantLogin(t, login, "token-4")
}

func TestOneClientsClosingDoesNotFailAnothersLogin(t *testing.T) {
	closing, closeClient := context.WithCancel(t.Context())
	login, _ := loginAt(t, func(w http.ResponseWriter, r *http.Request) {
		if closing.Err() == nil {
			_ = r.ParseForm() // the server watches the connection only after the body is read
			closeClient()
			<-r.Context().Done()
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token":"token"}`)
	})
	if _, _, err := login.Authenticate(closing, ""); err == nil {
		t.Fatal("a closed client logged in")
	}
	wantLogin(t, login, "token")
}

func TestATokensLifeIsReadHoweverItIsWritten(t *testing.T) {
	for answer, want := range map[string]time.Duration{
		`{"access_token":"token","expires_in":899.73}`:   900 * time.Second,
		`{"access_token":"token","expires_in":"899.73"}`: 900 * time.Second,
		`{"access_token":"token","expires_in":" 900"}`:   900 * time.Second,
		`{"access_token":"token","expires_in":9e2}`:      900 * time.Second,
		`{"access_token":"token","expires_in":1e30}`:     24 * time.Hour,
		`{"access_token":"token","expires_in":null}`:     unstatedLife,
		`{"access_token":"token","expires_in":""}`:       unstatedLife,
		`{"access_token":"token","expires_in":"NaN"}`:    unstatedLife,
		`access_token=token&expires_in=900`:              900 * time.Second,
	} {
		t.Run(answer, func(t *testing.T) {
			login, _ := loginAt(t, func(w http.ResponseWriter, _ *http.Request) {
				if json.Valid([]byte(answer)) {
					w.Header().Set("Content-Type", "application/json")
				}
				fmt.Fprint(w, answer)
			})
			wantLogin(t, login, "Bearer token")
			if life := 2 * login.token.expiresAt.Sub(login.token.renewAt); life.Round(time.Second) != want {
				t.Errorf("its life is %v, want %v", life, want)
			}
		})
	}
}

func TestAnEndpointThatTakesCredentialsOneWayGivesATokenOrItsOwnCause(t *testing.T) {
	const secret = "s3cret+/="
	basic := func(want string) func(*http.Request) bool {
		return func(r *http.Request) bool {
			id, given, _ := r.BasicAuth()
			return id == "app" && given == want && !r.PostForm.Has("client_secret")
		}
	}
	ways := map[string]func(*http.Request) bool{
		"Basic":           basic(url.QueryEscape(secret)),
		"Basic, as it is": basic(secret),
		"form": func(r *http.Request) bool {
			return r.PostForm.Get("client_id") == "app" && r.PostForm.Get("client_secret") == secret && r.Header.Get("Authorization") == ""
		},
	}
	for way, admits := range ways {
		for _, c := range []struct {
			status     int
			body, want string
		}{
			{200, `{"access_token":"token","expires_in":899.73}`, "Bearer token"},
			{400, `{"error":"invalid_scope"}`, "with status 400, invalid_scope; check SHAREQ_SASL_OAUTH_SCOPES"},
			{400, `{"error":"invalid_request"}`, "status 400, invalid_request"},
			{400, `{"error":"unauthorized_client"}`, "unauthorized_client; let the client use the grant"},
			{503, ``, "with status 503; try again"},
			{200, `{}`, "holds no token"},
		} {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				if r.PostFormValue("grant_type") != "client_credentials" || !admits(r) {
					w.WriteHeader(http.StatusUnauthorized)
					fmt.Fprint(w, `{"error":"invalid_client"}`)
					return
				}
				w.WriteHeader(c.status)
				fmt.Fprint(w, c.body)
			}))
			login := mechanismOf(t, Connection{OAuthTokenURL: server.URL, OAuthClientID: "app", OAuthClientSecret: secret})
			if _, message, err := login.Authenticate(t.Context(), ""); !strings.Contains(fmt.Sprint(string(message), err), c.want) {
				t.Errorf("%s: got %q and the error %v, want %q", way, message, err, c.want)
			}
			server.Close()
		}
	}
}

func TestAnEndpointsFailureIsExplainedWithoutSecrets(t *testing.T) {
	answer := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		}
	}
	for want, endpoint := range map[string]http.HandlerFunc{
		"status 400, invalid_scope; check SHAREQ_SASL_OAUTH_SCOPES": answer(400, `{"error":"invalid_scope","error_description":"s3cret"}`),
		"status 401; check SHAREQ_SASL_OAUTH_CLIENT_ID":             answer(401, `{"error":"s3cret"}`),
		"status 404; check SHAREQ_SASL_OAUTH_TOKEN_URL":             answer(404, `<p>s3cret</p>`),
		"status 307":     answer(307, ``),
		"holds no token": answer(200, `{"token":"s3cret"}`),
		"cannot reach":   nil,
	} {
		login, server := loginAt(t, endpoint)
		if endpoint == nil {
			server.Close()
		}
		if _, _, err := login.Authenticate(t.Context(), ""); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got the error %v, want one with %q and no secret", err, want)
		}
	}
}
