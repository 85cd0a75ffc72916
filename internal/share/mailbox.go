package share

import "sync/atomic"

// mailbox is how other goroutines tell a session that it has work.
type mailbox struct {
	settled atomic.Bool // some lock has an acknowledgement that is not yet sent
	urgent  atomic.Bool // and it should not wait for others
	wake    signal
}

func (m *mailbox) post(urgent bool) {
	if urgent {
		m.urgent.Store(true)
	} else if m.settled.Load() {
		return
	}
	m.settled.Store(true)
	m.wake.send()
}

// signal wakes one goroutine; signals that it has not yet seen merge.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
