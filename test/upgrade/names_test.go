package upgrade

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

// checkKept fails for each released name that is gone, and if there are too few to have been read rightly.
func checkKept(t *testing.T, atLeast int, before, now []string) {
	t.Helper()
	if len(before) < atLeast {
		t.Errorf("found only %q in the release", before)
	}
	for _, name := range before {
		if !slices.Contains(now, name) {
			t.Errorf("gone: %s", name)
		}
	}
}

var (
	subcommands = regexp.MustCompile(`(?s)Available Commands:\n(.*?)\n\n`)
	flagLine    = regexp.MustCompile(`(?m)^ +(-\w, )?(--[\w-]+)( \S+)?  .*?( \(default .*\))?$`)
)

// flags lists each command's flags, with their short forms, defaults, and whether they take a value.
func (s shell) flags(program string, command ...string) (flags []string) {
	help := s.run(program, append(command, "--help")...)
	for _, m := range flagLine.FindAllStringSubmatch(help, -1) {
		name := strings.Join(append(command, m[2]), " ")
		if m[3] != "" {
			name += " VALUE"
		}
		flags = append(flags, name, name+" "+m[1], name+m[4])
	}
	if m := subcommands.FindStringSubmatch(help); m != nil {
		for line := range strings.Lines(m[1]) {
			flags = append(flags, s.flags(program, slices.Concat(command, strings.Fields(line)[:1])...)...)
		}
	}
	return flags
}

func TestEveryReleasedFlagIsKept(t *testing.T) {
	skipOnRealKafka(t)
	s := newShell(t)
	checkKept(t, 500, s.flags(released.command), s.flags(current.command))
}

func releasedVariables(t *testing.T) (names []string) {
	for _, file := range []string{"worker/env.go", "internal/settings/connection.go"} {
		source, err := os.ReadFile(filepath.Join(released.source, file))
		kafkatest.Must(t, err)
		for _, m := range regexp.MustCompile(`env:"(\w+)`).FindAllSubmatch(source, -1) {
			names = append(names, "SHAREQ_"+string(m[1]))
		}
	}
	return names
}

func TestEveryReleasedVariableMeansTheSame(t *testing.T) {
	skipOnRealKafka(t)
	s := newShell(t).with("SHAREQ_BROKERS=127.0.0.1:1", "SHAREQ_QUEUE=mail")
	unset, names := s.run(current.features, "config"), releasedVariables(t)
	if len(names) < 30 {
		t.Errorf("found only %q in the release", names)
	}
	for _, name := range names {
		s, values := s, []string{"7", "70s", "true", "other:2", "64MiB"}
		if name == "SHAREQ_QUEUES" {
			s, values = s.with("SHAREQ_QUEUE="), []string{"urgent:priority=1, mail:weight=3:max_slots=2, events:ordered, /^tenant-/"}
		}
		isRead := false
		for _, value := range values {
			before, refusedBefore := s.with(name+"="+value).try(released.features, "config")
			now, refusedNow := s.with(name+"="+value).try(current.features, "config")
			if refusedBefore == nil && now != before {
				t.Errorf("%s=%s gave %q, and now %q, %v", name, value, before, now, refusedNow)
			}
			isRead = isRead || now != unset
		}
		if !isRead {
			t.Errorf("%s has no effect", name)
		}
	}
}

func TestEveryReleasedFieldOfSetupAndDoctorIsKept(t *testing.T) {
	s := newShell(t).withQueue(released)
	s.checkSameFields("doctor", "setup --dry-run", "setup "+s.queue+"-other --dry-run")
}
