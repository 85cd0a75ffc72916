// Package runner wires the parts that work one queue, and owns their goroutines. It decides no job's fate.
//
// A job goes from a share.Consumer to the intake, and from there to a list, a slot and its claim's last writes.
// On the way it may wait in the quarantine. The monitor alone times running jobs and gives suspects their turns.
package runner
