package shareq

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/shareq-go/shareq/internal/rule"
)

// WithCost has each job take cost(args), and not 1, of the task's [WithConcurrency] or [WithRate] with
// that name. A costly job is not overtaken by cheap ones. A cost of 0 counts as 1. A job whose cost is
// negative, or more than the whole limit when its turn comes, is a dead letter with [ReasonBadCost].
//
// The function must be quick and have no effects. [NewTask] panics if the name fits no limit of the task, or two.
func WithCost[T any](name string, cost func(T) int) TaskOption {
	if cost == nil {
		panic(fmt.Sprintf("shareq: the cost function of the limit %q is nil", name))
	}
	declared := declaredCost{name: strings.TrimSpace(name), cost: reflect.ValueOf(cost)}
	return func(o *taskOptions) { o.costs = append(o.costs, declared) }
}

// declaredCost is a cost before it meets the type of its task.
type declaredCost struct {
	name string
	cost reflect.Value // a func(T) int
}

// addCosts completes the task's rules.
func addCosts[T any](t Task[T], costs []declaredCost) {
	for _, d := range costs {
		index, err := rule.FindLimit(t.rules.gates, d.name)
		if err != nil {
			panic(fmt.Sprintf("shareq: WithCost in task %q: %v", t.kind, err))
		}
		cost, ok := reflect.TypeAssert[func(T) int](d.cost)
		if !ok {
			const format = "shareq: task %q has arguments of type %v, but the cost of its limit %q takes %v"
			panic(fmt.Sprintf(format, t.kind, reflect.TypeFor[T](), d.name, d.cost.Type().In(0)))
		}
		t.rules.gates[index].Cost = ofValue(t, cost)
	}
}
