package upgrade

import (
	"io"
	"net/http"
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
	s, base := newShell(t), []string{"SHAREQ_BROKERS=127.0.0.1:1", "SHAREQ_QUEUE=mail"}
	s.env = base
	unset, names := s.run(current.service), releasedVariables(t)
	if len(names) < 20 {
		t.Errorf("found only %q in the release", names)
	}
	for _, name := range names {
		isRead := false
		for _, value := range []string{"7", "70s", "true", "other:2"} {
			s.env = append(slices.Clone(base), name+"="+value)
			before, refusedBefore := s.try(released.service)
			now, refusedNow := s.try(current.service)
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

// series lists the type of each metric at an address, and each series with its labels, once one has the name.
func series(t *testing.T, address, awaited string) (names []string) {
	var page []byte
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	kafkatest.Eventually(t, awaited+" is served", func() bool {
		response, err := client.Get("http://" + address + "/metrics")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		page, err = io.ReadAll(response.Body)
		return err == nil && strings.Contains(string(page), awaited)
	})
	for line := range strings.Lines(string(page)) {
		if strings.HasPrefix(line, "# TYPE ") {
			names = append(names, line)
		} else if !strings.HasPrefix(line, "#") {
			names = append(names, line[:strings.LastIndex(line, " ")])
		}
	}
	return names
}

func TestEveryReleasedMetricIsKept(t *testing.T) {
	s, _ := newShell(t).withQueue()
	metricsOf := func(v version) []string {
		ofWorker, ofStats := freeAddress(t), freeAddress(t)
		_, stopWorker := s.start(v.service, "healed", ofWorker)
		defer stopWorker()
		_, stopStats := s.start(v.command, "stats", "--listen", ofStats)
		defer stopStats()
		names := series(t, ofWorker, "shareq_stats_backlog{")
		for _, name := range series(t, ofStats, "shareq_stats_dead_letters{") {
			names = append(names, "of the command: "+name)
		}
		return names
	}
	checkKept(t, 100, metricsOf(released), metricsOf(current))
}
