package main

import (
	"os"
	"os/exec"
	"regexp"
	"testing"
)

func TestMain(m *testing.M) {
	if os.Getenv("RUN_QUICKSTART") != "" {
		main()
		return
	}
	m.Run()
}

func TestQuickstartShowsEachOutcome(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), "RUN_QUICKSTART=1", "SHAREQ_BROKERS="+os.Getenv("SHAREQ_TEST_BROKERS"))
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, want := range []string{
		`succeeded +ada@example.com on attempt 1`, `succeeded +flaky@example.com on attempt 2`, `succeeded +slow@example.com on attempt 1`,
		`renewed +[1-9]`, `dead letter +{"To":"nobody"}, permanent: not an address`,
	} {
		if !regexp.MustCompile(want).Match(out) {
			t.Errorf("the output lacks %q:\n%s", want, out)
		}
	}
}
