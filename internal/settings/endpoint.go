package settings

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shareq-go/shareq"
)

const (
	unstatedLife   = time.Minute    // of a token that came without a usable expires_in
	longestLife    = 24 * time.Hour // a token that lasts longer is only replaced early
	maxAnswerBytes = 1 << 20
)

// refusals are the error codes of RFC 6749 and RFC 8707. Nothing else of an endpoint's answer is
// repeated, because it may quote the request.
var refusals = []string{
	"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type", "invalid_scope", "invalid_target",
	"access_denied",
}

var tokenClient = &http.Client{
	Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
	// A redirect would take the secret elsewhere.
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// authStyle is a way to send a client's credentials. An endpoint does not say which it takes.
type authStyle string

const (
	basicEscaped authStyle = "Basic" // as RFC 6749 has it
	inForm       authStyle = "form"
	basicAsIs    authStyle = "Basic, not escaped" // as Kafka's Java client sends it
)

// tokenEndpoint gives tokens for client credentials. It is not golang.org/x/oauth2, which refuses a
// fractional expires_in, and reports only the refusal of the last style that it tried.
type tokenEndpoint struct {
	url, clientID string
	secret        func() string
	form          url.Values
	label         func(string) string

	style authStyle // that has worked; "" until one has
}

// tokenAnswer is what may be kept of an endpoint's answer.
type tokenAnswer struct {
	style   authStyle
	status  int
	refusal string // one of refusals, or ""
	token   string
	life    time.Duration
}

// ask returns an answer that has a token.
func (e *tokenEndpoint) ask(ctx context.Context) (tokenAnswer, error) {
	secret := strings.TrimSpace(e.secret())
	var refused []tokenAnswer
	for _, style := range e.styles(secret) {
		answer, err := e.post(ctx, style, secret)
		switch {
		case err != nil:
			if transport, ok := errors.AsType[*url.Error](err); ok {
				err = transport.Err // without the address, which may hold a secret
			}
			return answer, tokenError("cannot reach the endpoint: "+err.Error(), "check "+e.label("SASL_OAUTH_TOKEN_URL"))
		case answer.token != "":
			e.style = style
			return answer, nil
		case answer.knowsClient():
			return answer, e.explain([]tokenAnswer{answer})
		}
		refused = append(refused, answer)
	}
	return tokenAnswer{}, e.explain(refused)
}

// styles returns those that are worth a try, the one that has worked first.
func (e *tokenEndpoint) styles(secret string) []authStyle {
	styles := []authStyle{basicEscaped, inForm}
	if credentials := e.clientID + secret; url.QueryEscape(credentials) != credentials {
		styles = append(styles, basicAsIs)
	}
	if i := slices.Index(styles, e.style); i > 0 {
		styles[0], styles[i] = styles[i], styles[0]
	}
	return styles
}

func (e *tokenEndpoint) post(ctx context.Context, style authStyle, secret string) (tokenAnswer, error) {
	form := maps.Clone(e.form)
	if style == inForm {
		form.Set("client_id", e.clientID)
		form.Set("client_secret", secret)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, strings.NewReader(form.Encode()))
	if err != nil {
		return tokenAnswer{}, err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	req.Header.Set("Accept", "application/json")
	switch style {
	case basicEscaped:
		req.SetBasicAuth(url.QueryEscape(e.clientID), url.QueryEscape(secret))
	case basicAsIs:
		req.SetBasicAuth(e.clientID, secret)
	}
	resp, err := tokenClient.Do(req)
	if err != nil {
		return tokenAnswer{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes))
	answer := parseTokenAnswer(resp.StatusCode, body)
	answer.style = style
	return answer, err
}

// parseTokenAnswer reads JSON, or else the form that some endpoints answer with.
func parseTokenAnswer(status int, body []byte) tokenAnswer {
	var fields struct {
		Token     string          `json:"access_token"`
		Error     string          `json:"error"`
		ExpiresIn json.RawMessage `json:"expires_in"` // a number, or a string with one
	}
	if json.Valid(body) {
		_ = json.Unmarshal(body, &fields) // a field of another type stays empty, and the others are read
	} else {
		form, _ := url.ParseQuery(strings.TrimSpace(string(body)))
		fields.Token, fields.Error, fields.ExpiresIn = form.Get("access_token"), form.Get("error"), []byte(form.Get("expires_in"))
	}
	answer := tokenAnswer{status: status, life: unstatedLife}
	if slices.Contains(refusals, fields.Error) {
		answer.refusal = fields.Error
	}
	if status/100 == 2 && fields.Error == "" {
		answer.token = fields.Token
	}
	if seconds, err := strconv.ParseFloat(strings.Trim(string(fields.ExpiresIn), `" `), 64); err == nil && seconds > 0 {
		answer.life = time.Duration(min(seconds, longestLife.Seconds()) * float64(time.Second))
	}
	return answer
}

// knowsClient reports a refusal that an endpoint gives only after it has accepted the credentials.
func (a tokenAnswer) knowsClient() bool {
	return a.refusal == "invalid_scope" || a.refusal == "invalid_target"
}

// blamesCredentials reports the refusal that an endpoint also gives for a style that it does not take.
func (a tokenAnswer) blamesCredentials() bool {
	return a.refusal == "invalid_client" || (a.refusal == "" && a.status == http.StatusUnauthorized)
}

// mayBlameStyle reports the other refusal that a wrong style can bring.
func (a tokenAnswer) mayBlameStyle() bool {
	return a.refusal == "invalid_request" || (a.refusal == "" && a.status == http.StatusBadRequest)
}

func (a tokenAnswer) String() string {
	switch {
	case a.refusal != "":
		return fmt.Sprintf("status %d, %s", a.status, a.refusal)
	case a.status/100 == 2:
		return fmt.Sprintf("status %d and a text that holds no token", a.status)
	}
	return fmt.Sprintf("status %d", a.status)
}

// explain reports the answer that no wrong style explains. If each may come from one, it reports them all.
func (e *tokenEndpoint) explain(answers []tokenAnswer) error {
	telling := slices.IndexFunc(answers, func(a tokenAnswer) bool { return !a.blamesCredentials() && !a.mayBlameStyle() })
	differ := slices.ContainsFunc(answers, func(a tokenAnswer) bool { return a.String() != answers[0].String() })
	if telling >= 0 || !differ {
		answer := answers[max(telling, 0)]
		return tokenError("the endpoint answered with "+answer.String(), e.remedy(answer))
	}
	var each []string
	for _, answer := range answers {
		each = append(each, fmt.Sprintf("%v (%s)", answer, answer.style))
	}
	cause := "the endpoint refused each way to send the credentials: " + strings.Join(each, "; ")
	return tokenError(cause, e.remedy(tokenAnswer{status: http.StatusBadRequest}))
}

func (e *tokenEndpoint) remedy(a tokenAnswer) string {
	switch {
	case a.blamesCredentials():
		return "check " + e.label("SASL_OAUTH_CLIENT_ID") + " and its secret"
	case a.refusal == "invalid_scope":
		return "check " + e.label("SASL_OAUTH_SCOPES")
	case a.refusal == "invalid_target":
		return "check " + e.label("SASL_OAUTH_AUDIENCE")
	case a.refusal == "unauthorized_client", a.refusal == "unsupported_grant_type":
		return "let the client use the grant client_credentials, and check " + e.label("SASL_OAUTH_CLIENT_ID") + " and its secret"
	case a.refusal != "", a.status == http.StatusBadRequest, a.status == http.StatusForbidden:
		return "check " + e.label("SASL_OAUTH_CLIENT_ID") + ", its secret, and the scopes and audience"
	case a.status == http.StatusTooManyRequests, a.status >= http.StatusInternalServerError:
		return "try again, and if it lasts ask who runs the endpoint"
	}
	return "check " + e.label("SASL_OAUTH_TOKEN_URL")
}

func tokenError(cause, remedy string) error {
	return &shareq.RemedyError{Problem: "cannot get an OAuth token: " + cause, Remedy: remedy}
}
