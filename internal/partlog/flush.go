package partlog

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// maxLinger is how long a record waits for the answers to earlier ones, which a partition in trouble may owe for long.
const maxLinger = 10 * time.Millisecond

// flushes decides when kgo sends the records that it has been given: at once if no earlier flush awaits an answer, and
// else together when that has all its answers. A broker serves a connection's requests one at a time, so more of
// them would confirm nothing sooner, and each costs it and its replicas work: see bench's workload "retry" on three nodes.
type flushes struct {
	count              uint64
	lingering, awaited int // unanswered records from after the last flush, and from before it
}

// add counts a record, and returns what to give to remove.
func (f *flushes) add() (after uint64) {
	f.lingering++
	return f.count
}

func (f *flushes) remove(after uint64) {
	if after == f.count { // its linger has run out, or it has gone along with another writer's flush
		f.lingering--
	} else {
		f.awaited--
	}
}

// begin reports whether to flush now. Every record that has been added must be with kgo.
func (f *flushes) begin() bool {
	if f.awaited > 0 || f.lingering == 0 {
		return false
	}
	f.count, f.awaited, f.lingering = f.count+1, f.lingering, 0
	return true
}

// flush ends the linger of a client's records, and does not wait for their answers.
func flush(client *kgo.Client) {
	ended, end := context.WithCancel(context.Background())
	end()
	_ = client.Flush(ended)
}
