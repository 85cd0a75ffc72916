package kafkaopts

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Brokers is a list of addresses, with what their scheme asks for.
type Brokers struct {
	Addresses []string // as host:port
	Scheme    string   // in Kafka's spelling; "" if no address has one
	TLS, SASL bool
}

type protocol struct{ tls, sasl bool }

// protocols has Kafka's security protocols, and the schemes that hosting services write for them.
var protocols = map[string]protocol{
	"PLAINTEXT": {}, "KAFKA": {}, "TCP": {},
	"SSL": {tls: true}, "TLS": {tls: true}, "KAFKA_SSL": {tls: true},
	"SASL_PLAINTEXT": {sasl: true},
	"SASL_SSL":       {tls: true, sasl: true},
}

// ParseBrokers reads host:port addresses between commas or spaces. A missing port is 9092.
// A client speaks one protocol to all brokers, so the scheme of any address holds for all.
func ParseBrokers(lists ...string) (Brokers, error) {
	var b Brokers
	for _, given := range strings.FieldsFunc(strings.Join(lists, ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		if strings.Contains(given, "@") {
			return Brokers{}, errors.New("an address holds a login; give that in the SASL settings")
		}
		address := given
		if scheme, rest, ok := strings.Cut(given, "://"); ok {
			if err := b.setScheme(scheme); err != nil {
				return Brokers{}, err
			}
			address = rest
		}
		if !strings.Contains(address, ":") {
			address += ":9092"
		}
		host, port, err := net.SplitHostPort(address)
		number, portErr := strconv.ParseUint(port, 10, 16)
		if err != nil || portErr != nil || host == "" || number == 0 {
			return Brokers{}, fmt.Errorf("%.80q is not host:port", given)
		}
		b.Addresses = append(b.Addresses, address)
	}
	if len(b.Addresses) == 0 {
		return Brokers{}, errors.New("is not set; give one or more brokers as host:port")
	}
	return b, nil
}

func (b *Brokers) setScheme(given string) error {
	scheme := strings.NewReplacer("-", "_", "+", "_").Replace(strings.ToUpper(given))
	wanted, known := protocols[scheme]
	switch {
	case !known: // such as a listener's name, which may stand for any protocol
		return fmt.Errorf("the scheme %.40q does not say whether to use TLS; write PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL, or none", given)
	case b.Scheme != "" && protocols[b.Scheme] != wanted:
		return fmt.Errorf("the list mixes the schemes %s and %s; give the addresses of one listener", b.Scheme, scheme)
	}
	b.Scheme, b.TLS, b.SASL = scheme, wanted.tls, wanted.sasl
	return nil
}

// Adapt is the package's [Adapt] for clients of these brokers.
func (b Brokers) Adapt(opts ...kgo.Opt) (Options, error) {
	first := []kgo.Opt{
		kgo.SeedBrokers(b.Addresses...),
		kgo.AlwaysRetryEOF(), // or one broker that hangs up fails a request that another could answer
	}
	if b.TLS {
		first = append(first, tlsNeed{Opt: noOption, config: defaultTLS})
	}
	if b.SASL {
		first = append(first, RequireSASL(fmt.Errorf("the brokers' scheme %s needs a login; add kgo.SASL", b.Scheme)))
	}
	return Adapt(slices.Concat(first, opts)...)
}
