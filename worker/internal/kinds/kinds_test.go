package kinds

import (
	"testing"
	"time"

	"github.com/shareq-go/shareq/worker/internal/policy"
)

func TestTheDefaultPolicySpansAboutADay(t *testing.T) {
	var k Kind
	if err := k.complete(&policy.Policy{Timers: true}); err != nil {
		t.Fatal(err)
	}
	var total time.Duration
	for attempt := 1; attempt < k.Retry.MaxAttempts; attempt++ {
		total += k.Retry.Backoff(attempt, nil)
	}
	if total < 18*time.Hour || total > 25*time.Hour {
		t.Errorf("the retries span %v", total)
	}
}
