package rule

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// MaxCost is the most that one job may cost.
const MaxCost = math.MaxInt32

// ErrBadCost means that a cost function has returned what no job can cost.
var ErrBadCost = errors.New("a cost must be between 0 and 2,147,483,647")

// Use is what one job takes of a rule: the gate of a key, and a part of that gate's limit.
type Use struct {
	Key  string
	Cost int32 // 0 counts as 1
}

// NeedsValue reports whether [Keyed.UseOf] runs the user's code.
func (k *Keyed) NeedsValue() bool { return k.Key != nil || k.Cost != nil }

// UseOf returns the use of a job with a value.
func (k *Keyed) UseOf(value []byte) (use Use, err error) {
	if k.Key != nil {
		if use.Key, err = k.Key(value); err != nil {
			return Use{}, err
		}
	}
	if len(use.Key) > MaxKeyBytes {
		const format = "the key for %v is %d bytes long, over the limit of %d; return a hash of it"
		return Use{}, fmt.Errorf(format, k.ID, len(use.Key), MaxKeyBytes)
	}
	if k.Cost == nil {
		return use, nil
	}
	cost, err := k.Cost(value)
	if err == nil && (cost < 0 || cost > MaxCost) {
		err = fmt.Errorf("the job's cost for %v is %d: %w", k.ID, cost, ErrBadCost)
	}
	use.Cost = int32(cost)
	return use, err
}

// FindLimit returns the index of the one limit with a name, among a task's rules.
func FindLimit(rules []Keyed, name string) (index int, err error) {
	index = -1
	for i, r := range rules {
		if !r.Type.IsLimit() || r.Name != name {
			continue
		}
		if index >= 0 {
			return 0, fmt.Errorf("the task has both a concurrency limit and a rate named %.80q; give each a name of its own", name)
		}
		index = i
	}
	if index < 0 {
		return 0, fmt.Errorf("the task has no concurrency limit or rate named %.80q", name)
	}
	return index, nil
}

// ThrottleError is a handler's request to close a gate for a time.
type ThrottleError struct {
	Name string // of the limit
	Wait time.Duration
}

func (e *ThrottleError) Error() string {
	return fmt.Sprintf("throttled the limit %.80q for %v", e.Name, e.Wait)
}
