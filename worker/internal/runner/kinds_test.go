package runner

import (
	"testing"
	"time"

	"github.com/shareq-go/shareq/worker/internal/policy"
)

func TestTheDefaultPolicySpansAboutADay(t *testing.T) {
	var k kind
	if err := k.complete(&policy.Policy{Timers: true}); err != nil {
		t.Fatal(err)
	}
	var total time.Duration
	for attempt := 1; attempt < k.retry.MaxAttempts; attempt++ {
		total += k.retry.Backoff(attempt, nil)
	}
	if total < 18*time.Hour || total > 25*time.Hour {
		t.Errorf("the retries span %v", total)
	}
}
