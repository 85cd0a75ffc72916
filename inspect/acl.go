package inspect

// ACL is the operations that one role needs on one resource, by Kafka's names for them.
type ACL struct {
	Role       string // "producer"; "worker"; "operator", for all that an Inspector does but teardown; "reader" or "controller", with [Config.StatusesOnly]
	Resource   string // "topic" or "group"
	Name       string
	Operations []string
}

// ACLs returns what each role needs. Those of a worker suffice once
// [Inspector.Setup] has run. It does not connect.
func (in *Inspector) ACLs() []ACL {
	var acls []ACL
	for _, acl := range in.queue.Names.ACLs() {
		acls = append(acls, ACL{string(acl.Role), acl.Resource, acl.Name, acl.Operations.Names()})
	}
	return acls
}
