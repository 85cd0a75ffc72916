package settings

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq"
)

const (
	tokenTimeout = 5 * time.Second // a start waits a little longer for the cluster, and so can name the cause
	tokenPause   = time.Second     // between requests, however many connections are failing
	unstatedLife = time.Minute     // of a token that came without expires_in
)

// refusals are the error codes of RFC 6749. Nothing else of an endpoint's answer is
// repeated, because it may quote the request.
var refusals = []string{"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type", "invalid_scope", "access_denied"}

var tokenClient = &http.Client{
	Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }, // a redirect would take the secret elsewhere
}

// tokenLogin is OAUTHBEARER with client credentials. All connections share one token,
// which a login replaces once half of its life is over: the broker ends a session when
// its token expires, and the login that extends the session must bring a later one.
type tokenLogin struct {
	secret     func() string
	extensions map[string]string
	label      func(string) string

	turn    *semaphore.Weighted // guards what follows, and can be waited for with a context
	request *clientcredentials.Config
	token   *token // nil until the first has come
	askedAt time.Time
	failure error // of the last request
}

type token struct {
	text               string
	renewAt, expiresAt time.Time
	rejected           atomic.Bool // by a broker
}

func (*tokenLogin) Name() string { return "OAUTHBEARER" }

func (l *tokenLogin) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	t, err := l.current(ctx)
	if err != nil {
		return nil, nil, err
	}
	session, first, err := oauth.Auth{Token: t.text, Extensions: l.extensions}.AsMechanism().Authenticate(ctx, host)
	return tokenSession{session, t}, first, err
}

// tokenSession notes a broker's rejection, after which a new token may do better.
type tokenSession struct {
	sasl.Session
	token *token
}

func (s tokenSession) Challenge(answer []byte) (bool, []byte, error) {
	if len(answer) > 0 { // success has no text
		s.token.rejected.Store(true)
	}
	return s.Session.Challenge(answer)
}

// current returns the token to log in with. While the endpoint fails, that is the old one until it expires.
func (l *tokenLogin) current(ctx context.Context) (*token, error) {
	if err := l.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.turn.Release(1)
	due := l.token == nil || l.token.rejected.Load() || time.Now().After(l.token.renewAt)
	if due && time.Since(l.askedAt) >= tokenPause {
		fresh, err := l.fetch(ctx)
		switch {
		case err == nil:
			l.token = fresh
		case ctx.Err() != nil: // one client's closing says nothing of the endpoint
			return nil, ctx.Err()
		}
		l.askedAt, l.failure = time.Now(), err
	}
	if l.failure != nil && (l.token == nil || l.token.rejected.Load() || time.Now().After(l.token.expiresAt)) {
		return nil, l.failure
	}
	return l.token, nil
}

func (l *tokenLogin) fetch(ctx context.Context) (*token, error) {
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, oauth2.HTTPClient, tokenClient), tokenTimeout)
	defer cancel()
	l.request.ClientSecret = strings.TrimSpace(l.secret())
	issued, err := l.request.Token(ctx)
	if err != nil {
		return nil, l.explain(err)
	}
	life := unstatedLife
	if !issued.Expiry.IsZero() {
		life = time.Until(issued.Expiry)
	}
	return &token{text: issued.AccessToken, renewAt: time.Now().Add(life / 2), expiresAt: time.Now().Add(life)}, nil
}

// explain does not wrap err, whose text can hold the address and the whole answer.
func (l *tokenLogin) explain(err error) error {
	cause, remedy := "the endpoint's answer holds no token", "check "+l.label("SASL_OAUTH_TOKEN_URL")
	if transport, ok := errors.AsType[*url.Error](err); ok {
		cause = "cannot reach the endpoint: " + transport.Err.Error()
	}
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		cause = fmt.Sprintf("the endpoint answered with status %d", answer.Response.StatusCode)
		known := slices.Contains(refusals, answer.ErrorCode)
		if known {
			cause += ", " + answer.ErrorCode
		}
		if known || answer.Response.StatusCode == http.StatusUnauthorized {
			remedy = "check " + l.label("SASL_OAUTH_CLIENT_ID") + ", its secret, and the scopes and audience"
		}
	}
	return &shareq.RemedyError{Problem: "cannot get an OAuth token: " + cause, Remedy: remedy}
}
