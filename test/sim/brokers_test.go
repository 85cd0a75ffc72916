//go:build !synctests

package sim

// brokerPorts has one broker unless kgo is built with the tag synctests. A client writes to each broker on a goroutine of
// its own, and one of them holds a mutex while it asks for a producer id. If another waits for that in an outage, fake time stops.
var brokerPorts = []int{9001}
