package policy

import (
	"time"

	"github.com/shareq-go/shareq/internal/wire"
)

// IsPlain reports whether a record of the queue's topic, which was read without an error, leaves nothing to
// decide. [Policy.Step] would have it run now and, if it succeeds, accepted with no write. Its task
// must have no rule and no status, and no order may mention it.
func (p *Policy) IsPlain(job *wire.Job, deliveries int, now time.Time) bool {
	isAlone := job.Batch == nil && !job.Chained && !job.IsSignal()
	isInTime := !job.Due.After(now) && (job.Deadline.IsZero() || now.Before(job.Deadline))
	return deliveries == 1 && !p.Late(deliveries) && isAlone && isInTime
}
