package main

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/shareq-go/shareq/internal/idle"
)

// proxy carries one worker's connections to one broker.
type proxy struct {
	listener     net.Listener
	target       string
	onBatchFetch func()
	flowing      sync.RWMutex // locked during a stall
	carriers     sync.WaitGroup

	mu   sync.Mutex
	open map[net.Conn]bool
}

func newProxy(target string, onBatchFetch func()) (*proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &proxy{listener: listener, target: target, onBatchFetch: onBatchFetch, open: map[net.Conn]bool{}}
	p.carriers.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			p.carriers.Go(func() { p.serve(conn) })
		}
	})
	return p, nil
}

func (p *proxy) serve(worker net.Conn) {
	defer worker.Close()
	broker, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	p.mu.Lock()
	p.open[worker] = true
	p.mu.Unlock()

	requests := requestWatcher{onBatchFetch: p.onBatchFetch}
	p.carriers.Go(func() { p.carry(broker, worker, requests.observe) })
	p.carry(worker, broker, func([]byte) {})

	p.mu.Lock()
	delete(p.open, worker)
	p.mu.Unlock()
}

// carry holds back the end of a connection during a stall, as it does the bytes.
func (p *proxy) carry(to, from net.Conn, carried func([]byte)) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(buffer)
		p.flowing.RLock()
		p.flowing.RUnlock() //nolint:staticcheck,gocritic // a gate
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
		carried(buffer[:n])
	}
}

func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn := range p.open {
		conn.Close()
	}
}

func (p *proxy) stall(ctx context.Context, d time.Duration) {
	p.flowing.Lock()
	defer p.flowing.Unlock()
	idle.Sleep(ctx, d)
}

func (p *proxy) close() {
	p.listener.Close()
	p.cut()
	p.carriers.Wait()
}
