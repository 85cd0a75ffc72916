package store

import (
	"context"
	"testing"
	"time"

	"github.com/shareq-go/shareq/internal/bubble"
)

func TestEachWriteHasItsWholeTimeoutAndLittleMore(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var d writeDeadline
		var last context.Context
		for range 1000 {
			last = d.context()
			deadline, _ := last.Deadline()
			if left := time.Until(deadline); left < writeTimeout || left > writeTimeout+deadlineShare {
				t.Fatalf("a write has %v", left)
			}
			time.Sleep(7 * time.Millisecond)
		}
		<-last.Done()
	})
}
