package topology_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/shareq-go/shareq/internal/topology"
)

func TestFor(t *testing.T) {
	own := topology.Set{Queue: "mail", Group: "mail", Retry: "mail.retry", Timers: "mail.timers", DeadLetters: "mail.dlq",
		Control: "mail.shareq-control", Status: "mail.shareq-status", Gates: "mail.shareq-gates"}
	for group, want := range map[string]topology.Set{
		"":     own,
		"mail": own,
		"billing": {Queue: "mail", Group: "billing", Retry: "billing.mail.retry", Timers: "billing.mail.timers", DeadLetters: "billing.mail.dlq",
			Control: "billing.mail.shareq-control", Status: "billing.mail.shareq-status", Gates: "billing.mail.shareq-gates"},
	} {
		if got := topology.For("mail", group); got != want {
			t.Errorf("group %q: got %+v, want %+v", group, got, want)
		}
	}
}

// Deployments grant exactly these, so a change needs an upgrade step in the changelog.
const documentedACLs = `producer topic mail Write
worker topic mail Read DescribeConfigs
worker topic mail.dlq Write
worker topic mail.retry Read Write DescribeConfigs
worker topic mail.timers Read Write DescribeConfigs
worker topic mail.shareq-control Read Write DescribeConfigs
worker topic mail.shareq-status Write DescribeConfigs
worker topic mail.shareq-gates Read Write DescribeConfigs
worker group mail Read DescribeConfigs
worker group mail.retry Read DescribeConfigs
worker group mail.timers Read
worker group mail.shareq-gates Read
operator topic mail Create Read Write DescribeConfigs
operator topic mail.dlq Create Read Write Delete DescribeConfigs AlterConfigs
operator topic mail.dlq.ledger Create Read Write DescribeConfigs AlterConfigs
operator topic mail.retry Create Read Write DescribeConfigs AlterConfigs
operator topic mail.timers Create Read Write DescribeConfigs AlterConfigs
operator topic mail.shareq-control Create Read Write DescribeConfigs AlterConfigs
operator topic mail.shareq-status Create Read Write DescribeConfigs AlterConfigs
operator topic mail.shareq-gates Create Read Write DescribeConfigs AlterConfigs
operator group mail Read DescribeConfigs AlterConfigs
operator group mail.retry Read DescribeConfigs AlterConfigs
operator group mail.timers Read
operator group mail.shareq-gates Read
reader topic mail.shareq-control Read
reader topic mail.shareq-status Read
controller topic mail Describe
controller topic mail.retry Describe
controller topic mail.timers Write
controller topic mail.shareq-control Read Write
controller topic mail.shareq-status Read
controller topic mail.shareq-gates Write
`

func TestACLs(t *testing.T) {
	withoutTimers := regexp.MustCompile(`.*\.(retry|timers|shareq-\w+) .*\n|controller .*\n`).ReplaceAllString(documentedACLs, "")
	for disabled, want := range map[bool]string{false: documentedACLs, true: withoutTimers} {
		set := topology.For("mail", "")
		set.DisableTimers = disabled
		var got strings.Builder
		for _, acl := range set.ACLs() {
			fmt.Fprintln(&got, acl.Role, acl.Resource, acl.Name, strings.Join(acl.Operations.Names(), " "))
		}
		if diff := cmp.Diff(want, got.String()); diff != "" {
			t.Errorf("DisableTimers %v: -want +got:\n%s", disabled, diff)
		}
	}
}

func TestGrantsGiveExactlyTheACLs(t *testing.T) {
	named := topology.For("orders", "billing")
	named.DeadLetters = "letters"
	for _, set := range []topology.Set{topology.For("mail", ""), named} {
		want, resources := map[string]bool{}, map[[2]string]bool{}
		for _, acl := range set.ACLs() {
			resources[[2]string{acl.Resource, acl.Name}] = true
			for _, op := range acl.Operations {
				want[fmt.Sprint(acl.Role, " ", acl.Resource, " ", acl.Name, " ", op)] = true
			}
		}
		for _, mayPrefix := range []bool{false, true} {
			got, hasPrefix := map[string]bool{}, false
			for _, g := range set.Grants(mayPrefix) {
				hasPrefix = hasPrefix || g.IsPrefixed
				for r := range resources {
					covers := slices.Contains(g.Names, r[1]) || (g.IsPrefixed && strings.HasPrefix(r[1], g.Names[0]))
					for i := 0; covers && r[0] == g.Resource && i < len(g.Operations); i++ {
						got[fmt.Sprint(g.Role, " ", r[0], " ", r[1], " ", g.Operations[i])] = true
					}
				}
			}
			if diff := cmp.Diff(want, got); diff != "" || hasPrefix != mayPrefix {
				t.Errorf("%s, with a prefix %t of %t: -want +got:\n%s", set.Queue, hasPrefix, mayPrefix, diff)
			}
		}
	}
}

func TestPartitions(t *testing.T) {
	got := map[string][2]int{}
	for _, topic := range topology.For("q", "").Topics() {
		got[topic.Name] = [2]int{topic.Partitions(4), topic.Partitions(200)}
	}
	want := map[string][2]int{"q": {4, 200}, "q.dlq": {1, 1}, "q.dlq.ledger": {1, 1}, "q.retry": {4, 16}, "q.timers": {4, 16}, "q.shareq-control": {2, 2}, "q.shareq-status": {4, 16}, "q.shareq-gates": {4, 16}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestAMemberIDTellsItsTopic(t *testing.T) {
	id := topology.NewMemberID("mail")
	if !regexp.MustCompile(`^[\w-]{22}$`).MatchString(id) || id == topology.NewMemberID("mail") {
		t.Errorf("%q is not a unique UUID in URL-safe base64", id)
	}
	// Inspectors and workers of different releases must agree on the hash.
	const stored = "ANjT8QAAAAAAAAAAAAAAAA"
	for member, want := range map[string]bool{id: true, stored: true, topology.NewMemberID("other"): false, id[:20]: false, "": false, "not base64!": false} {
		if got := topology.MemberWorks(member, "mail"); got != want {
			t.Errorf("%q: got %v", member, got)
		}
	}
}
