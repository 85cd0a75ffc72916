package usercode

import (
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/rule"
)

type keyResult struct {
	key string
	err error
}

func callKey(k *Keys, function func() string) <-chan keyResult {
	result := make(chan keyResult, 1)
	keyed := &rule.Keyed{Key: func([]byte) (string, error) { return function(), nil }}
	k.Call(keyed, nil, nil, func(_ *rule.Keyed, use rule.Use, err error) { result <- keyResult{key: use.Key, err: err} })
	return result
}

func TestQuickKeyFunctionsEndInTheOrderOfTheirCalls(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		k := &Keys{Slots: 10}
		keyed := &rule.Keyed{Key: func(value []byte) (string, error) {
			runtime.Gosched()
			return string(value), nil
		}}
		var got, want []string
		for i := range 1000 {
			want = append(want, strconv.Itoa(i))
			k.Call(keyed, []byte(want[i]), nil, func(_ *rule.Keyed, use rule.Use, _ error) { got = append(got, use.Key) })
		}
		if synctest.Wait(); !slices.Equal(got, want) {
			t.Errorf("they ended in the order %v", got)
		}
	})
}

func TestBlockedKeyFunctionsHoldUpNoOtherEvenIfTheyOutnumberTheSlots(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		k, unblock := &Keys{Slots: 2}, make(chan struct{})
		defer close(unblock)
		for range 5 {
			callKey(k, func() string {
				<-unblock
				return "blocked"
			})
		}
		select {
		case <-callKey(k, func() string { return "quick" }):
		case <-time.After(5 * stuckAfter):
			t.Error("the quick call is still waiting")
		}
	})
}

func TestAKeyFunctionThatMisbehavesFailsOnlyItsOwnCall(t *testing.T) {
	for want, function := range map[string]func() string{
		"panicked: oops":   func() string { panic("oops") },
		"runtime.Goexit":   func() string { runtime.Goexit(); return "" },
		"return a hash of": func() string { return strings.Repeat("k", rule.MaxKeyBytes+1) },
	} {
		bubble.Test(t, func(t *testing.T) {
			k, began := &Keys{Slots: 1}, time.Now()
			bad, good := callKey(k, function), callKey(k, func() string { return "good" })
			if got := <-bad; got.key != "" || got.err == nil || !strings.Contains(got.err.Error(), want) {
				t.Errorf("got %+v, want an error with %q", got, want)
			}
			if got := <-good; got != (keyResult{key: "good"}) || time.Since(began) > 0 {
				t.Errorf("%s: the next call gave %+v after %v", want, got, time.Since(began))
			}
		})
	}
}
