// Package unplug lets a test cut a worker off from Kafka for good, as if its process had been killed.
package unplug

import (
	"context"
	"net"
	"sync"
	"syscall"
)

// Dialer is safe for concurrent use.
type Dialer struct {
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	mu        sync.Mutex
	conns     []net.Conn
	unplugged bool
}

// DialContext is for kgo.Dialer.
func (d *Dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	refused := &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	if d.IsUnplugged() {
		return nil, refused
	}
	conn, err := d.Dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.unplugged {
		_ = conn.Close()
		return nil, refused
	}
	d.conns = append(d.conns, conn)
	return conn, nil
}

// Unplug closes all connections, and refuses new ones.
func (d *Dialer) Unplug() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, conn := range d.conns {
		_ = conn.Close()
	}
	d.conns, d.unplugged = nil, true
}

// IsUnplugged reports whether Unplug has been called.
func (d *Dialer) IsUnplugged() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.unplugged
}
