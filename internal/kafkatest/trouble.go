package kafkatest

import (
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// HangingUp returns an address that takes a request and then closes the connection,
// as a proxy does whose broker is down.
func HangingUp(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	var served sync.WaitGroup
	served.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			served.Go(func() {
				defer conn.Close()
				_ = conn.SetDeadline(time.Now().Add(time.Second))
				_, _ = io.ReadAtLeast(conn, make([]byte, 1024), 8) // unread bytes would make the close a reset
			})
		}
	})
	t.Cleanup(func() {
		listener.Close()
		served.Wait()
	})
	return listener.Addr().String()
}

// Refusing returns an address at which nothing listens, as that of a broker which is down.
// Its port is the near end of a connection, so that no other test can be given it.
func Refusing(t testing.TB) string {
	t.Helper()
	conn, err := net.Dial("tcp", Silent(t))
	Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn.LocalAddr().String()
}

// Silent returns an address that takes connections and never answers, as a frozen broker does.
func Silent(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

// FailAtFirst makes an embedded cluster answer with a fault for a while from the first request that it matches.
func (c *Cluster) FailAtFirst(length time.Duration, fault kfake.Fault) *kfake.FaultHandle {
	end := sync.OnceValue(func() time.Time { return time.Now().Add(length) })
	fault.Count, fault.When = -1, func(kmsg.Request) bool { return time.Now().Before(end()) }
	return c.Fake.Fault(fault)
}

// RefuseTopics gives an embedded cluster a policy for the settings of new topics.
func (c *Cluster) RefuseTopics(refuses func(settings map[string]string) bool) {
	c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.PolicyViolation, Count: -1, When: func(req kmsg.Request) bool {
		return slices.ContainsFunc(req.(*kmsg.CreateTopicsRequest).Topics, func(topic kmsg.CreateTopicsRequestTopic) bool {
			settings := map[string]string{}
			for _, config := range topic.Configs {
				settings[config.Name] = *config.Value
			}
			return refuses(settings)
		})
	}})
}
