package kafkaopts

import (
	"context"
	"crypto/tls"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
)

const dialTimeout = 10 * time.Second // kgo's default

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// noOption changes nothing. It carries a need among options, to which users append their own before [Adapt] sees them.
var noOption = kgo.WithHooks()

type tlsNeed struct {
	kgo.Opt
	config func() *tls.Config
}

type saslNeed struct {
	kgo.Opt
	unmet error
}

// DialTLS returns an option that dials with the TLS settings of the moment, of which config
// must return a new copy. Unlike a plain kgo.Dialer, it is not lost to a dialer that follows it.
func DialTLS(config func() *tls.Config) kgo.Opt {
	dial := withTLS((&net.Dialer{Timeout: dialTimeout}).DialContext, config)
	return tlsNeed{Opt: kgo.Dialer(dial), config: config}
}

// RequireSASL returns an option that makes [Adapt] fail with unmet, unless another option gives a login.
func RequireSASL(unmet error) kgo.Opt { return saslNeed{Opt: noOption, unmet: unmet} }

func defaultTLS() *tls.Config { return &tls.Config{MinVersion: tls.VersionTLS12} }

// meetNeeds returns what must follow the given options, so that no connection is less safe than was asked for.
func meetNeeds(opts []kgo.Opt, given *kgo.Client) ([]kgo.Opt, error) {
	var more []kgo.Opt
	for _, opt := range slices.Backward(opts) {
		switch need := opt.(type) {
		case saslNeed:
			if len(value[[]sasl.Mechanism](given, "SASL")) == 0 {
				return nil, need.unmet
			}
		case tlsNeed:
			if more == nil && value[*tls.Config](given, "DialTLSConfig") == nil {
				more = []kgo.Opt{kgo.Dialer(withTLS(value[dialFunc](given, "Dialer"), need.config))}
			}
		}
	}
	return more, nil
}

// withTLS adds TLS to those connections of dial that have none.
func withTLS(dial dialFunc, config func() *tls.Config) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if _, secure := conn.(interface{ ConnectionState() tls.ConnectionState }); secure || err != nil {
			return conn, err
		}
		settings := config()
		if settings.ServerName == "" {
			settings.ServerName, _, _ = net.SplitHostPort(address) // kgo has joined it
		}
		ctx, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		secured := tls.Client(conn, settings)
		if err := secured.HandshakeContext(ctx); err != nil {
			conn.Close()
			// As an OpError it tells kgo that another broker may do better.
			return nil, &net.OpError{Op: "dial", Net: network, Addr: conn.RemoteAddr(), Err: err}
		}
		return secured, nil
	}
}
