package topology

import (
	"slices"
	"strings"
)

// Prefix returns what the names of all the set's topics and groups begin with, but the queue, its group and a dead-letter topic that was named.
func (s Set) Prefix() string { return strings.TrimSuffix(s.Retry, "retry") }

// Grant is some operations of one role, on resources or on all whose names have a prefix.
type Grant struct {
	Role       Role
	Resource   string
	Names      []string
	IsPrefixed bool
	Operations Operations
}

// Grants returns the set's ACLs in few parts. If mayPrefix, an operation is granted on the prefix where a role needs it on all of
// the set that has that. So no role gets a right to the set's topics that [Set.ACLs] does not list.
func (s Set) Grants(mayPrefix bool) (grants []Grant) {
	acls := s.ACLs()
	for _, role := range Roles {
		for _, resource := range []string{"topic", "group"} {
			var common Operations
			if mayPrefix {
				common = s.commonOperations(acls, role, resource)
			}
			if len(common) > 0 {
				grants = append(grants, Grant{Role: role, Resource: resource, Names: []string{s.Prefix()}, IsPrefixed: true, Operations: common})
			}
			for _, acl := range acls {
				if strings.HasPrefix(acl.Name, s.Prefix()) {
					acl.Operations = acl.Operations.where(common, false)
				}
				if acl.Role == role && acl.Resource == resource && len(acl.Operations) > 0 {
					grants = withLiteral(grants, acl)
				}
			}
		}
	}
	return grants
}

func (s Set) commonOperations(acls []ACL, role Role, resource string) (common Operations) {
	isFirst := true
	for _, each := range acls { // some role needs each resource
		if each.Resource != resource || !strings.HasPrefix(each.Name, s.Prefix()) {
			continue
		}
		own := slices.IndexFunc(acls, func(a ACL) bool { return a.Role == role && a.Resource == resource && a.Name == each.Name })
		if own < 0 {
			return nil
		}
		if isFirst {
			common, isFirst = acls[own].Operations, false
		}
		common = common.where(acls[own].Operations, true)
	}
	return common
}

// where returns the operations that are among others, or those that are not.
func (ops Operations) where(others Operations, isAmong bool) (found Operations) {
	for _, op := range ops {
		if slices.Contains(others, op) == isAmong {
			found = append(found, op)
		}
	}
	return found
}

func withLiteral(grants []Grant, acl ACL) []Grant {
	for i, g := range grants {
		if g.Role == acl.Role && g.Resource == acl.Resource && !g.IsPrefixed && slices.Equal(g.Operations, acl.Operations) {
			grants[i].Names = append(grants[i].Names, acl.Name)
			return grants
		}
	}
	return append(grants, Grant{Role: acl.Role, Resource: acl.Resource, Names: []string{acl.Name}, Operations: acl.Operations})
}
