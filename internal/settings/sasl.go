package settings

import (
	"context"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// sasl returns the mechanism, or nil. Settings of other mechanisms are left unread,
// because they may be meant for another worker of the process.
func (r *resolver) sasl() sasl.Mechanism {
	name := strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToUpper(r.SASLMechanism))
	hasLogin := r.SASLUsername+r.SASLUsernameFile+string(r.SASLPassword)+r.SASLPasswordFile != ""
	if name == "" && !hasLogin {
		if !r.hasOAuth() {
			return nil
		}
		name = "OAUTHBEARER"
	}
	if name == "OAUTHBEARER" || name == "OAUTH" {
		return r.oauth()
	}

	user := r.secret("SASL_USERNAME", r.SASLUsername, r.SASLUsernameFile)
	password := r.secret("SASL_PASSWORD", string(r.SASLPassword), r.SASLPasswordFile)
	scramLogin := func(context.Context) (scram.Auth, error) { return scram.Auth{User: user(), Pass: password()}, nil }
	switch name {
	case "PLAIN":
		return plain.Plain(func(context.Context) (plain.Auth, error) { return plain.Auth{User: user(), Pass: password()}, nil })
	case "SCRAMSHA256":
		return scram.Sha256(scramLogin)
	case "SCRAMSHA512":
		return scram.Sha512(scramLogin)
	}
	r.fail("SASL_MECHANISM", fmt.Errorf("%.40q is not PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER", r.SASLMechanism))
	return nil
}
