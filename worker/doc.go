// Package worker runs the jobs of one queue or several.
//
//	cfg, err := worker.ConfigFromEnv()
//	w, err := worker.New(cfg, mux)
//	err = w.Run(ctx) // drains when ctx ends, then returns nil
//
// A worker is a pool of slots, each refilled as it frees. It settles a job's
// record only after the handler has succeeded or the job's successor is durably
// written: a timer, a copy in the retry topic, or a dead letter. It renews the
// locks of slow jobs, and trades a lock for a lease before it can hold up the
// job's partition.
//
// Timers and copies live in two topics that the worker creates for itself,
// QUEUE.timers and QUEUE.retry. Three more hold cancellations and pauses, the
// statuses of tracked jobs, and the jobs that wait at gates.
// [Config.DisableTimers] does without them all.
//
// A worker prefers the partitions that its group assigns it, and takes jobs from the
// others when it has free slots. All that it holds beside running jobs is bounded by
// [Config.MemoryBudget].
//
// [Config.Queues] gives one worker several queues, with priorities. Signals are the
// program's business: pass Run a context from [os/signal.NotifyContext].
package worker
