package kafkaopts

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// addressTimeout is how long Ping waits for an address while there is another to try.
const addressTimeout = 1500 * time.Millisecond

// seedList is a hook that takes a configured address away from a client that has failed to
// connect to it, and gives them all back when the last has failed too.
//
// kgo would keep it in the turn of brokers that take general requests, for as long as the client
// lives. It then gives up on a request that meets that address twice, as one beside others can, and
// waits out a timeout each time if the address is silent.
type seedList struct {
	mu         sync.Mutex
	client     *kgo.Client
	all, inUse []string
}

// watch must wait until the client is made. In OnNewClient it has no addresses yet, and a change to them panics.
func (s *seedList) watch(client *kgo.Client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.client = client
	s.all = value[[]string](client, "SeedBrokers")
	s.inUse = s.all
}

func (s *seedList) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	isSeed := broker.NodeID < 0
	calledOff := errors.Is(err, context.Canceled) || errors.Is(err, kgo.ErrClientClosed)
	if err != nil && !calledOff && isSeed {
		s.drop(net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port))))
	}
}

func (s *seedList) addresses() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inUse
}

func (s *seedList) drop(failed string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	left := slices.DeleteFunc(slices.Clone(s.inUse), func(address string) bool { return address == failed })
	if len(left) == 0 {
		left = s.all
	}
	if len(left) == len(s.inUse) {
		return
	}
	s.inUse = left
	_ = s.client.UpdateSeedBrokers(left...) // kgo has parsed them before
}

// Ping is the client's own, which tries the addresses in order. For a main client it keeps one that
// is silent from using up the time of those after it. The error is that of the last address.
func Ping(ctx context.Context, client *kgo.Client) error {
	for _, hook := range value[[]kgo.Hook](client, "WithHooks") {
		if seeds, ok := hook.(*seedList); ok {
			return seeds.ping(ctx)
		}
	}
	return client.Ping(ctx)
}

func (s *seedList) ping(ctx context.Context) error {
	for range len(s.addresses()) - 1 {
		first := s.addresses()[0]
		brief, cancel := context.WithTimeout(ctx, addressTimeout)
		err := s.client.Ping(brief) // which a drop breaks off
		cancel()
		if err == nil || ctx.Err() != nil {
			return err
		}
		s.drop(first)
	}
	return s.client.Ping(ctx)
}
