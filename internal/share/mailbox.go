package share

import (
	"sync/atomic"

	"github.com/shareq-go/shareq/internal/idle"
)

// mailbox is how other goroutines tell a session that it has work.
type mailbox struct {
	settled atomic.Bool // some lock has an acknowledgement that is not yet sent
	urgent  atomic.Bool // and it should not wait for others
	wake    idle.Signal
}

func (m *mailbox) post(urgent bool) {
	if urgent {
		m.urgent.Store(true)
	} else if m.settled.Load() {
		return
	}
	m.settled.Store(true)
	m.wake.Send()
}
