package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestSetupTakesSeveralQueues(t *testing.T) {
	s := newSite(t)
	mail, reports, group := kafkatest.Name(), kafkatest.Name(), kafkatest.Name()
	s.expect(2, "not a queue", "setup", mail, "not a queue")
	s.expect(2, "name is empty", "setup", mail, " ")

	type resource struct{ Role, Resource, Name string }
	result := decodeLines[struct {
		Steps []struct {
			Resource, Name string
			Changed        bool
		}
		ACLs []resource
	}](t, s.run("setup", mail, " "+reports, mail, "--group", group, "--partitions", "1", "--json"))
	if len(result) != 1 {
		t.Fatalf("got %d results", len(result))
	}
	var created []string
	for _, step := range result[0].Steps {
		if step.Resource == "topic" && step.Changed {
			created = append(created, step.Name)
		}
	}
	// Eight topics each, so the refused commands created none.
	if len(created) != 16 || created[0] != mail || created[8] != reports {
		t.Errorf("created %v", created)
	}
	acls := result[0].ACLs
	for i, acl := range acls {
		if slices.Index(acls, acl) != i {
			t.Errorf("%v is listed twice", acl)
		}
	}
	if !slices.Contains(acls, resource{"producer", "topic", reports}) {
		t.Errorf("the ACLs are %v", acls)
	}

	if got := s.expect(1, "another queue", "setup", s.queue, s.queue+".retry"); !strings.Contains(got.stdout, s.queue+".timers") {
		t.Errorf("the steps before the failure are missing from:\n%s", got.stdout)
	}
}
