package shareq

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

// WithConcurrency runs at most n jobs with one key at once, over all workers of a queue and
// group. The others wait their turn, without a slot and at no cost in attempts. Tasks that
// use one name share the limit. It panics if the name is empty or n is less than 1.
//
// The key function must be quick and have no effects. If it panics or returns more than
// 512 bytes, the job becomes a dead letter with [ReasonBadKey]. If it is nil, all jobs have one key.
func WithConcurrency[T any](name string, key func(T) string, n int) TaskOption {
	return withRule(rule.Rule{ID: limitID(rule.Concurrency, name, n), Limit: n}, key)
}

// WithRate starts at most n runs of jobs with one key in any period, retries included, and is
// otherwise like [WithConcurrency]. It also panics if the period is not positive.
func WithRate[T any](name string, key func(T) string, n int, period time.Duration) TaskOption {
	if period <= 0 {
		panic(fmt.Sprintf("shareq: the period of rate %q is %v, which is not positive", name, period))
	}
	return withRule(rule.Rule{ID: limitID(rule.Rate, name, n), Limit: n, Period: period}, key)
}

// WithUnique skips a job that was enqueued while another of the task's jobs with its key was
// unfinished, or within window after that one succeeded. A worker decides that after Enqueue
// has returned, and [WithStatus] shows it. The key is as for [WithConcurrency]. It panics if
// the window is negative.
func WithUnique[T any](key func(T) string, window time.Duration) TaskOption {
	if window < 0 {
		panic(fmt.Sprintf("shareq: the window of WithUnique is %v, which is negative", window))
	}
	return withRule(rule.Rule{ID: rule.ID{Type: rule.Unique}, Limit: 1, Period: window}, key)
}

// WithDebounce runs only the newest of the task's jobs with one key, and skips those that it
// replaces. It runs once no newer one has come for quiet, or most after the first came, and
// never beside another with its key. The key is as for [WithConcurrency], and is also the
// record's unless [Key] is given. It panics if quiet is negative or more than most.
func WithDebounce[T any](key func(T) string, quiet, most time.Duration) TaskOption {
	if quiet < 0 || quiet > most {
		panic(fmt.Sprintf("shareq: the quiet of WithDebounce is %v, which is not between 0 and its most of %v", quiet, most))
	}
	return withRule(rule.Rule{ID: rule.ID{Type: rule.Debounce}, Limit: 1, Period: quiet, Most: most}, key)
}

func limitID(t rule.Type, name string, n int) rule.ID {
	name = strings.TrimSpace(name)
	switch {
	case name == "" || len(name) > wire.MaxNameBytes:
		panic(fmt.Sprintf("shareq: the name of a %v limit must have 1 to %d bytes, not %d", t, wire.MaxNameBytes, len(name)))
	case n < 1:
		panic(fmt.Sprintf("shareq: the %v limit %q is %d, so no job would ever run", t, name, n))
	}
	return rule.ID{Type: t, Name: name}
}

// declaredRule is a rule before it meets the type of its task.
type declaredRule struct {
	rule.Rule
	key reflect.Value // a func(T) string, perhaps nil
}

func withRule[T any](r rule.Rule, key func(T) string) TaskOption {
	return func(o *taskOptions) { o.declared = append(o.declared, declaredRule{r, reflect.ValueOf(key)}) }
}

// keyRules gives a task's rules its codec, and returns the key function of its debounce, if any.
func keyRules[T any](t Task[T], declared []declaredRule) (rules []rule.Keyed, debounceKey func(T) string) {
	for _, d := range declared {
		key, ok := reflect.TypeAssert[func(T) string](d.key)
		if !ok {
			panic(fmt.Sprintf("shareq: task %q has arguments of type %v, but the key of its %v rule takes %v", t.kind, reflect.TypeFor[T](), d.Type, d.key.Type().In(0)))
		}
		keyed := rule.Keyed{Rule: d.Rule}
		if d.Type.ForLife() {
			keyed.Name = t.kind
		}
		if key != nil {
			keyed.Key = ofValue(t, key)
		}
		if d.Type == rule.Debounce {
			debounceKey = key
			if key == nil {
				debounceKey = func(T) string { return "" }
			}
		}
		rules = append(rules, keyed)
	}
	return rules, debounceKey
}

// ofValue returns a function of a task's arguments as one of a job's value.
func ofValue[T, Result any](t Task[T], ofArgs func(T) Result) func([]byte) (Result, error) {
	return func(value []byte) (result Result, err error) {
		args, err := t.Decode(&Message{Kind: t.kind, Value: value})
		if err != nil {
			return result, err
		}
		return ofArgs(args), nil
	}
}

// recordKey returns what keeps the jobs of one debounce key in one partition, where offsets
// tell the newest even within a millisecond. It is nil for any other job.
func (t Task[T]) recordKey(args T) (key []byte) {
	if t.debounceKey == nil {
		return nil
	}
	defer func() { _ = recover() }() // a worker makes the dead letter that says so
	text := t.debounceKey(args)
	if text == "" { // kgo would spread records with no key
		text = "-"
	}
	return []byte(text[:min(len(text), rule.MaxKeyBytes)])
}
