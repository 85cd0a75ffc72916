// Package middleware wraps job handlers in logs, timeouts, limits and a check for
// duplicates. Each works for a whole mux or for one task:
//
//	mux.Use(middleware.Log(logger), middleware.Timeout(time.Minute))
//	Export.Handle(mux, export, middleware.Timeout(time.Hour), middleware.ConcurrencyLimit(2))
//
// The first is outermost, and the mux's are outside the task's. A limit is counted
// by the value that its constructor returned, so tasks that are given the same
// value share one limit.
//
// # Limits
//
// [RateLimit] and [ConcurrencyLimit] count all jobs together; [RateLimitPer] and
// [ConcurrencyLimitPer] count each key, such as a tenant, apart. All count in one
// process only: three workers allow three times as much.
//
// A job over its limit waits in its slot for a quarter of a second at most.
// Otherwise it is snoozed, which costs no attempt and frees the slot for other
// keys. Each snoozed job is given its own place in time, so a flood comes back at
// the pace of the limit and not all at once. On a worker without timers, which holds
// a job for five minutes at most, one whose place is further off returns to ask again.
//
// # Your own
//
// A middleware is a function. Ask [shareq.OutcomeOf] what an error means, and
// [shareq.Interrupted] whether the worker stopped the run, which makes it no failure.
// Clean up in a defer, because a panic passes through on its way to the worker.
//
//	func audit(next shareq.Handler) shareq.Handler {
//		return shareq.HandlerFunc(func(ctx context.Context, msg *shareq.Message) error {
//			err := next.Handle(ctx, msg)
//			outcome, _ := shareq.OutcomeOf(err)
//			record(msg.ID, outcome)
//			return err
//		})
//	}
//
// OpenTelemetry is in the subpackage tracing.
package middleware
