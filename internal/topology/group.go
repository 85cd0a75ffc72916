package topology

// The group settings that shareq reads or writes.
const (
	OffsetReset   = "share.auto.offset.reset"
	Isolation     = "share.isolation.level"
	Renewal       = "share.renew.acknowledge.enable"
	DeliveryLimit = "share.delivery.count.limit"
	Window        = "share.partition.max.record.locks"
)

// ShareGroup is a share group and the topic that it works.
type ShareGroup struct {
	Name, Topic   string
	StartAtLatest bool // if it is new, it starts after the jobs that are there
	HasTimers     bool // its workers copy a job on, so a delivery is no attempt
}

// ShareGroups returns the groups that have a backlog of jobs, the queue's first.
func (s Set) ShareGroups() []ShareGroup {
	groups := []ShareGroup{{Name: s.Group, Topic: s.Queue, StartAtLatest: s.StartAtLatest, HasTimers: !s.DisableTimers}}
	if s.DisableTimers {
		return groups
	}
	return append(groups, ShareGroup{Name: s.Retry, Topic: s.Retry, HasTimers: true})
}

// JoinedGroups returns the [Set.ShareGroups] but that of an ordered queue, which the gates' owners read.
func (s Set) JoinedGroups() []ShareGroup {
	if s.Ordered {
		return s.ShareGroups()[1:]
	}
	return s.ShareGroups()
}

// ShareGroupNames returns the names of the [Set.ShareGroups].
func (s Set) ShareGroupNames() []string {
	var names []string
	for _, group := range s.ShareGroups() {
		names = append(names, group.Name)
	}
	return names
}

// consumerGroups returns the groups through which workers become owners of partitions.
func (s Set) consumerGroups() []string {
	if s.DisableTimers {
		return nil
	}
	return []string{s.Timers, s.Gates}
}

// MostDeliveries is the highest limit that a broker allows by default. One fault can spend several deliveries:
// as connections drop, a record that one releases goes to the next one's waiting fetch.
const MostDeliveries = 10

// ShareGroupSettings returns what a share group is given, unless somebody chose otherwise.
func ShareGroupSettings() map[string]string {
	return map[string]string{OffsetReset: "earliest", Isolation: "read_committed"}
}
