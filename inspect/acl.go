package inspect

// ACL is the rights that one role needs on one resource, by Kafka's names for them.
type ACL struct {
	Role       string // "producer", "worker", or "operator" for all that an Inspector does
	Resource   string // "topic" or "group"
	Name       string
	Operations []string
}

// ACLs returns the rights that each role needs. Those of a worker suffice once
// [Inspector.Setup] has run. It does not connect.
func (in *Inspector) ACLs() []ACL {
	var acls []ACL
	need := func(role, resource string, names []string, operations ...string) {
		for _, name := range names {
			acls = append(acls, ACL{role, resource, name, operations})
		}
	}
	queue, letters := []string{in.names.Queue}, []string{in.letterTopic}
	var ownTopics, timerGroup []string
	if !in.cfg.DisableTimers {
		ownTopics, timerGroup = []string{in.names.Retry, in.names.Timers}, []string{in.names.Timers}
	}

	need("producer", "topic", queue, "Write")

	need("worker", "topic", queue, "Read")
	need("worker", "topic", letters, "Write")
	need("worker", "topic", ownTopics, "Read", "Write", "DescribeConfigs")
	need("worker", "group", in.shareGroups(), "Read", "DescribeConfigs")
	need("worker", "group", timerGroup, "Read")

	need("operator", "topic", queue, "Create", "Read", "Write", "DescribeConfigs")
	need("operator", "topic", letters, "Create", "Read", "Write", "Delete", "DescribeConfigs", "AlterConfigs")
	need("operator", "topic", append([]string{ledgerTopic(in.letterTopic)}, ownTopics...), "Create", "Read", "Write", "DescribeConfigs", "AlterConfigs")
	need("operator", "group", in.shareGroups(), "Read", "DescribeConfigs", "AlterConfigs")
	need("operator", "group", timerGroup, "Read")
	return acls
}
