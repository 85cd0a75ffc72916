// Package sim is what the two layers of the simulation share: the [Scenario] that a seed stands for, the checks of
// its outcome, and the campaign that tries one seed after another.
//
//	exact   worker/internal/exact   the real policy, claims and machines on one thread, over a model of Kafka
//	whole   this package's tests    real workers on the embedded broker, in fake time
//
// A seed fixes all of the first, and of the second the load and the faults. README.md says how to run them.
package sim
