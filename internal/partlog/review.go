package partlog

import (
	"context"
	"time"

	"github.com/shareq-go/shareq/internal/idle"
)

// After a review, an owner rests for so many times as long, and for leastRest.
const (
	restFactor = 9
	leastRest  = 200 * time.Millisecond
)

// Review has Config.Review called for each state, soon.
func (o *Owner) Review() { o.reviews.Send() }

func (o *Owner) runReviews(ctx context.Context) {
	for o.reviews.Await(ctx) {
		start := time.Now()
		for _, state := range o.States() {
			if o.cfg.Review(ctx, state) != nil {
				o.Review() // the partition's reader shows what is wrong
			}
		}
		idle.Sleep(ctx, max(restFactor*time.Since(start), leastRest))
	}
}
