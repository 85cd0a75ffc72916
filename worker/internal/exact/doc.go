// Package exact is the exact layer of the simulation, and has only tests. See test/sim for what a seed stands for.
//
// Real are the policy, the claims with their bids and journals, the plans and their executor, the quarantine, the machine of the waits with its pace
// and snapshots, the view of the orders, and every record's format. They run on one thread, in the order of one queue of events.
//
// Modelled are Kafka (locks, the window, the delivery limit, compaction, writes that are late or get no answer), and the
// parts of a worker that are goroutines and connections: the intake, the slots, package step, the store and the owners' driver.
package exact
