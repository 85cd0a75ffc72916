// Package inspect looks at a queue and its jobs from outside the workers, and steers
// and fixes them. It is what the shareq command runs on.
//
// An [Inspector] stands for one queue and the group that works it:
//
//	in, err := inspect.New(inspect.Config{Brokers: brokers, Queue: "mail"})
//	defer in.Close()
//	stats, err := in.Stats(ctx)
//
// It joins no group, so it takes no job from a worker and spends no delivery.
// Its errors name the cause and the remedy.
package inspect
