package gate

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/shareq-go/shareq/internal/rule"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var seeds = flag.Uint64("seeds", 20, "how many worlds each scenario is tried in")

var (
	twoAtOnce = rule.Rule{ID: rule.ID{Type: rule.Concurrency, Name: "a"}, Limit: 2}
	oneAtOnce = rule.Rule{ID: rule.ID{Type: rule.Concurrency, Name: "b"}, Limit: 1}
	twoAWhile = rule.Rule{ID: rule.ID{Type: rule.Rate, Name: "c"}, Limit: 2, Period: 60 * time.Millisecond}
	unique    = rule.Rule{ID: rule.ID{Type: rule.Unique}, Limit: 1, Period: 20 * time.Millisecond}
	debounce  = rule.Rule{ID: rule.ID{Type: rule.Debounce}, Limit: 1, Period: 30 * time.Millisecond, Most: 100 * time.Millisecond}
)

var ruleSets = map[string][]rule.Rule{
	"concurrency":         {twoAtOnce},
	"rate":                {twoAWhile},
	"two limits and rate": {twoAtOnce, oneAtOnce, twoAWhile},
	"unique":              {unique},
	"unique with a limit": {unique, oneAtOnce},
	"debounce":            {debounce},
	"ordered":             {rule.Order()},
	"ordered with a rate": {rule.Order(), twoAWhile},
}

func firstProblem(s scenario) error {
	for seed := range *seeds {
		if err := newWorld(s, seed).run(); err != nil {
			return fmt.Errorf("seed %d: %w", seed, err)
		}
	}
	return nil
}

func TestRulesHoldThroughDeploysAndNoCrashLosesAJobOrAPermit(t *testing.T) {
	for name, rules := range ruleSets {
		for _, faults := range []bool{false, true} {
			if err := firstProblem(scenario{rules: rules, faults: faults}); err != nil {
				t.Errorf("%s, faults %t: %v", name, faults, err)
			}
		}
	}
}

func TestAWorkerThatAcknowledgesFirstLeaksPermits(t *testing.T) {
	for name, rules := range ruleSets {
		if name == "rate" { // its permit goes back as the run starts
			continue
		}
		if err := firstProblem(scenario{rules: rules, faults: true, acknowledgesFirst: true}); err == nil || !strings.Contains(err.Error(), "a permit has leaked") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
