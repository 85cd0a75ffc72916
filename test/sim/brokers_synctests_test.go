//go:build synctests

package sim

// brokerPorts has two brokers, between which leaders can move.
var brokerPorts = []int{9001, 9002}
