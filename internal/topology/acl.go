package topology

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	read            = kmsg.ACLOperationRead
	write           = kmsg.ACLOperationWrite
	create          = kmsg.ACLOperationCreate
	deleteRecords   = kmsg.ACLOperationDelete
	describe        = kmsg.ACLOperationDescribe
	describeConfigs = kmsg.ACLOperationDescribeConfigs
	alterConfigs    = kmsg.ACLOperationAlterConfigs
)

// Role is what a login is used for.
type Role string

// The roles.
const (
	Producer Role = "producer"
	Worker   Role = "worker"
	Operator Role = "operator" // all that package inspect does

	// These are applications, which read no job.
	Reader     Role = "reader"     // of statuses
	Controller Role = "controller" // also cancels, pauses, and sets limits, weights and schedules
)

// Roles has them all.
var Roles = []Role{Producer, Worker, Operator, Reader, Controller}

// Operations is what one role does to one topic or group.
type Operations []kmsg.ACLOperation

// Required leaves out DescribeConfigs, without which only a check of settings is skipped.
func (ops Operations) Required() Operations {
	return slices.DeleteFunc(slices.Clone(ops), func(op kmsg.ACLOperation) bool { return op == describeConfigs })
}

// Names returns the operations as kafka-acls.sh spells them.
func (ops Operations) Names() []string {
	names := make([]string, len(ops))
	for i, op := range ops {
		for word := range strings.SplitSeq(op.String(), "_") {
			names[i] += word[:1] + strings.ToLower(word[1:])
		}
	}
	return names
}

// Access is what each role does to one topic or group.
type Access map[Role]Operations

// ACL is the operations that one role needs on one resource.
type ACL struct {
	Role       Role
	Resource   string // "topic" or "group"
	Name       string
	Operations Operations
}

// ACLs returns what each role needs, role by role. A worker's suffice once the
// topics exist and the groups have their settings.
func (s Set) ACLs() []ACL {
	shareGroup := Access{Worker: {read, describeConfigs}, Operator: {read, describeConfigs, alterConfigs}}
	consumerGroup := Access{Worker: {read}, Operator: {read}}
	var acls []ACL
	for _, role := range Roles {
		add := func(resource, name string, access Access) {
			if ops := access[role]; len(ops) > 0 && (!s.DisableTimers || role != Controller) { // which has no work there
				acls = append(acls, ACL{role, resource, name, ops})
			}
		}
		for _, topic := range s.Topics() {
			add("topic", topic.Name, topic.Access)
		}
		for _, group := range s.ShareGroupNames() {
			add("group", group, shareGroup)
		}
		for _, group := range s.consumerGroups() {
			add("group", group, consumerGroup)
		}
	}
	return acls
}
