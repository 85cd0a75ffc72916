package sim

import (
	"context"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

// link is one process's way to the brokers.
type link struct {
	network *kfake.VirtualNetwork

	mu      sync.Mutex
	conns   map[*conn]bool
	refuses time.Time // until then
	hangs   time.Time
}

func newLink(network *kfake.VirtualNetwork) *link {
	return &link{network: network, conns: map[*conn]bool{}}
}

func (l *link) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if err := l.awaitFlow(ctx.Done()); err != nil {
		return nil, err
	}
	far, err := l.network.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	near, own := net.Pipe()
	c := &conn{link: l, ends: [2]net.Conn{own, far}, closed: make(chan struct{})}
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Now().Before(l.refuses) {
		c.close()
		return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	}
	l.conns[c] = true
	go c.carry(far, own)
	go c.carry(own, far)
	return near, nil
}

// awaitFlow waits while the link hangs.
func (l *link) awaitFlow(cancelled <-chan struct{}) error {
	for {
		l.mu.Lock()
		left := time.Until(l.hangs)
		l.mu.Unlock()
		if left <= 0 {
			return nil
		}
		select {
		case <-time.After(left):
		case <-cancelled:
			return os.ErrDeadlineExceeded
		}
	}
}

// cut breaks all connections, and refuses new ones for a while.
func (l *link) cut(length time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if until := time.Now().Add(length); until.After(l.refuses) {
		l.refuses = until
	}
	for c := range l.conns {
		c.close()
	}
	clear(l.conns)
}

func (l *link) hang(length time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hangs = time.Now().Add(length)
}

// conn carries one connection. While its link hangs it keeps what it was given, and the connection's end too.
// So a request that its sender has given up may still arrive.
type conn struct {
	link   *link
	ends   [2]net.Conn
	once   sync.Once
	closed chan struct{}
}

func (c *conn) carry(to, from net.Conn) {
	defer c.close()
	buffer := make([]byte, 4<<10)
	for {
		n, readErr := from.Read(buffer)
		if c.link.awaitFlow(c.closed) != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}

func (c *conn) close() {
	c.once.Do(func() {
		close(c.closed)
		c.ends[0].Close()
		c.ends[1].Close()
	})
}
