// Package step lets a job remember what it has done, sleep, wait for a signal and call other jobs. It is
// for the handler of a task that is declared with [shareq.WithSteps].
//
//	charge, err := step.Do(ctx, "charge", func(ctx context.Context) (Charge, error) { return pay(ctx, step.Key(ctx)) })
//	if err != nil {
//		return err
//	}
//	shipment, err := Shipped.Wait(ctx, "shipping", 72*time.Hour)
//
// The handler runs again from the top after each wait, retry or crash, and a step that is recorded returns its
// result without running. So put all that has an effect, or could differ between two runs, in a step.
// Steps go by name: a deploy may add, remove or reorder them, and no name may be used twice in one run.
//
// Only an [*Error] and [ErrTimeout] are outcomes for the handler to act on. Any other error stops the run: later
// steps return it without running, and it replaces whatever the handler returns. That is how a job
// comes to wait, which it does without a slot, and how a step is retried. Steps may run on several goroutines,
// but a job has one wait at a time: the next begins when that is over.
//
// Package shareqtest has runnable examples of steps, signals and children.
package step
