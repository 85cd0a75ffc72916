// Package claim keeps a worker's hold on each job, by lock or by lease, from its
// fetch to its acknowledgement. But for a plain job that succeeds, which needs no claim,
// it is the only code that ends a job, and always in this order: the writes of the
// policy's plan, the acknowledgement, the end of the lease.
//
//	open ──────────────────────────────────────┐
//	 ↑↓ leasing (a suspect, before it starts)  │
//	 ↑↓ bidding (a job with steps, for a run)  │
//	 ↑↓ holding (a wait under the lock)        │
//	 ↓  finding a key (for its next gate)      ↓
//	 └─ writing ─ calling the hook ─ acknowledging ─ ending the lease ─ ended
//
// A hook that fails leads back to writing, of a timer, or else to a wait for its next call.
//
// An open claim is its caller's, who reports events with [Claim.Step]. In every other
// state the [Manager] has it and counts its memory. A claim has no goroutine: it moves
// on in the callbacks of its writes and timers, each under the claim's own lock, which
// is taken before the manager's.
package claim
