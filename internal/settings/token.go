package settings

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/sync/semaphore"
)

const (
	tokenTimeout = 5 * time.Second // a start waits a little longer for the cluster, and so can name the cause
	tokenPause   = time.Second     // between requests, however many connections are failing
)

// tokenLogin is OAUTHBEARER with client credentials. All connections share one token,
// which a login replaces once half of its life is over: the broker ends a session when
// its token expires, and the login that extends the session must bring a later one.
type tokenLogin struct {
	extensions map[string]string

	turn     *semaphore.Weighted // guards what follows, and can be waited for with a context
	endpoint *tokenEndpoint
	token    *token // nil until the first has come
	askedAt  time.Time
	failure  error // of the last request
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
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	issued, err := l.endpoint.ask(ctx)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	return &token{text: issued.token, renewAt: now.Add(issued.life / 2), expiresAt: now.Add(issued.life)}, nil
}
