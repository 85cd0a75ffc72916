// Package topology is the one list of a queue's topics and groups: their names, the
// settings that they are created with, and the ACLs that each role needs on them.
// Workers, set-up and diagnosis all read it, so a new topic is one entry in [Set.Topics].
//
// The package does no I/O and keeps no state, so any goroutine may call it.
package topology
