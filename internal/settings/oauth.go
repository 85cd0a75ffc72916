package settings

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/sync/semaphore"
)

// The forms that RFC 6750 and RFC 7628 allow.
var (
	tokenForm     = regexp.MustCompile(`^(?i:bearer +)?([a-zA-Z0-9._~+/-]+=*)$`)
	extensionName = regexp.MustCompile(`^[a-zA-Z]+$`)
	extensionText = regexp.MustCompile(`^[!-~]+$`) // less spaces, which would hide a missing comma
)

func (c Connection) hasOAuth() bool {
	return c.OAuthTokenFile+c.OAuthTokenURL+c.OAuthClientID+string(c.OAuthClientSecret)+c.OAuthClientSecretFile+
		c.OAuthScopes+c.OAuthAudience+c.OAuthExtensions != ""
}

func (r *resolver) oauth() sasl.Mechanism {
	extensions, err := parseExtensions(r.OAuthExtensions)
	if err != nil {
		r.fail("SASL_OAUTH_EXTENSIONS", err)
	}
	switch {
	case r.OAuthTokenFile != "" && r.OAuthTokenURL != "":
		r.fail("SASL_OAUTH_TOKEN_URL", fmt.Errorf("is set, and so is %s; keep one", r.label("SASL_OAUTH_TOKEN_FILE")))
	case r.OAuthTokenFile != "":
		token, err := reloading(r.loadToken, r.OAuthTokenFile)
		if err != nil {
			r.fail("SASL_OAUTH_TOKEN_FILE", err)
		}
		return oauth.Oauth(func(context.Context) (oauth.Auth, error) {
			return oauth.Auth{Token: token(), Extensions: extensions}, nil
		})
	case r.OAuthTokenURL != "":
		return r.clientCredentials(extensions)
	default:
		r.fail("SASL_OAUTH_TOKEN_URL", fmt.Errorf("is needed for OAUTHBEARER, or else %s", r.label("SASL_OAUTH_TOKEN_FILE")))
	}
	return nil
}

func (r *resolver) loadToken() (string, error) {
	text, err := readFile(r.OAuthTokenFile)
	if err != nil {
		return "", err
	}
	match := tokenForm.FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return "", errors.New("the file must hold the access token alone, with no JSON or quotes around it")
	}
	return match[1], nil
}

func (r *resolver) clientCredentials(extensions map[string]string) sasl.Mechanism {
	// The errors do not repeat the address, which may hold a secret.
	switch address, err := url.Parse(r.OAuthTokenURL); {
	case err != nil || address.Host == "" || (address.Scheme != "https" && address.Scheme != "http"):
		r.fail("SASL_OAUTH_TOKEN_URL", errors.New("is not an address such as https://login.example.com/oauth2/token"))
	case address.User != nil:
		r.fail("SASL_OAUTH_TOKEN_URL", fmt.Errorf("holds a login; give that in %s and %s", r.label("SASL_OAUTH_CLIENT_ID"), r.label("SASL_OAUTH_CLIENT_SECRET")))
	}
	if r.OAuthClientID == "" {
		r.fail("SASL_OAUTH_CLIENT_ID", fmt.Errorf("is needed with %s", r.label("SASL_OAUTH_TOKEN_URL")))
	}
	endpoint := &tokenEndpoint{
		url:      r.OAuthTokenURL,
		clientID: r.OAuthClientID,
		secret:   r.secret("SASL_OAUTH_CLIENT_SECRET", string(r.OAuthClientSecret), r.OAuthClientSecretFile),
		form:     url.Values{"grant_type": {"client_credentials"}},
		label:    r.label,
	}
	if scopes := strings.Fields(strings.ReplaceAll(r.OAuthScopes, ",", " ")); len(scopes) > 0 {
		endpoint.form.Set("scope", strings.Join(scopes, " "))
	}
	if r.OAuthAudience != "" {
		endpoint.form.Set("audience", r.OAuthAudience)
	}
	return &tokenLogin{endpoint: endpoint, extensions: extensions, turn: semaphore.NewWeighted(1)}
}

// parseExtensions reads name=value pairs between commas. A part with no name goes on
// with the value before it, as in Confluent Cloud's list of identity pools.
func parseExtensions(list string) (map[string]string, error) {
	extensions := map[string]string{}
	var last string
	for part := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == '\n' }) {
		name, text, named := strings.Cut(part, "=")
		name, text = strings.TrimSpace(name), strings.Trim(strings.TrimSpace(text), `"'`)
		switch {
		case !named && name == "":
			continue
		case !named:
			name, text = last, extensions[last]+","+strings.Trim(name, `"'`)
		}
		if !extensionName.MatchString(name) || name == "auth" || !extensionText.MatchString(text) {
			return nil, errors.New("is not a list such as logicalCluster=lkc-1,identityPoolId=pool-1; a name has only letters, and is not auth")
		}
		extensions[name], last = text, name
	}
	return extensions, nil
}
